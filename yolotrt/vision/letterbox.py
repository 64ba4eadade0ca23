"""Darknet's resize and letterbox, and OpenCV's bilinear resize, bit for bit.

The tables made here are the only statement of each resize: the GPU kernel just applies them.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolotrt.darknet.spec import Spec
from yolotrt.vision.pictures import Picture, Pixels, read_picture

FILL = 0.5
TAP = np.dtype([("first", "<i4"), ("second", "<i4"), ("near", "<f4"), ("far", "<f4")])
"""One output pixel along one axis: `near` times source pixel `first` plus `far` times `second`."""


class Placement(NamedTuple):
    """Where the resized picture lies in the network's input."""

    width: int
    height: int
    left: int
    top: int


def placement(spec: Spec, width: int, height: int) -> Placement:
    """Where a picture of this size goes in the model's input."""
    if spec.letterbox:
        return letterboxed(spec.width, spec.height, width, height)
    return Placement(spec.width, spec.height, 0, 0)


@lru_cache(1024)
def letterboxed(wide: int, high: int, width: int, height: int) -> Placement:
    """Where a `width` by `height` picture goes in a `wide` by `high` input, keeping its shape."""
    new_width, new_height = wide, high
    # Below 2 pixels a side, Darknet divides by zero.
    if np.float32(wide) / np.float32(width) < np.float32(high) / np.float32(height):
        new_height = min(max(height * wide // width, 2), high)
    else:
        new_width = min(max(width * high // height, 2), wide)
    return Placement(new_width, new_height, (wide - new_width) // 2, (high - new_height) // 2)


@lru_cache(1024)
def taps(source: int, target: int, *, vertical: bool) -> NDArray[np.void]:
    """Bilinear with aligned corners, in float32, with Darknet's two ways of ending an axis."""
    step = np.float32(source - 1) / np.float32(max(target - 1, 1))
    position = np.arange(target, dtype=np.float32) * step
    table = np.empty(target, TAP)
    table["first"] = np.minimum(position.astype(np.int32), source - 1)
    table["second"] = np.minimum(table["first"] + 1, source - 1)
    table["far"] = position - np.trunc(position)
    table["near"] = 1 - table["far"]
    if vertical:  # which leaves the last row nearly black if its position rounded down
        table["far"][-1] = 0
    else:
        table[-1] = (source - 1, source - 1, 1, 0)
    table.flags.writeable = False
    return table


@lru_cache(1024)
def opencv_taps(source: int, target: int, *, vertical: bool) -> NDArray[np.void]:
    """`cv2.INTER_LINEAR`: pixel centres are aligned, and the weights are whole 2048ths."""
    position = ((np.arange(target) + 0.5) * (1 / (target / source)) - 0.5).astype(np.float32)
    if not vertical:  # rows beyond an edge keep both weights, which rounds differently
        position = position.clip(0, source - 1)
    first = np.floor(position)
    table = np.empty(target, TAP)
    table["first"], table["second"] = np.clip([first, first + 1], 0, source - 1)
    table["far"] = np.rint((position - first) * 2048)
    table["near"] = np.rint((1 - (position - first)) * 2048)
    table.flags.writeable = False
    return table


_TAPS = {"darknet": taps, "opencv": opencv_taps}


def resize_table(spec: Spec, width: int, height: int) -> NDArray[np.void]:
    """A `TAP` for each column of the network input, then for each row. `first` is -1 in a margin.

    For OpenCV's resize, `near` and `far` are its whole-number weights, which sum to 2048.
    """
    place, along = placement(spec, width, height), _TAPS[spec.resize]
    table = np.zeros(spec.width + spec.height, TAP)
    table["first"] = -1
    table[place.left :][: place.width] = along(width, place.width, vertical=False)
    table[spec.width + place.top :][: place.height] = along(height, place.height, vertical=True)
    return table


def network_input(picture: Picture, spec: Spec) -> NDArray[np.float32]:
    """A picture as the RGB or grey (C, H, W) tensor that Darknet gives its first layer.

    Args:
        picture: Anything that a `Detector` takes on the CPU.
        spec: The `spec` of a model or a detector, which gives the size and the kind of resize.

    Example:
        tensor = network_input("dog.jpg", load_model("yolov4-tiny").spec)
    """
    pixels = read_picture(picture, grey=spec.channels == 1)
    place = placement(spec, pixels.shape[1], pixels.shape[0])
    tensor = np.full((spec.channels, spec.height, spec.width), FILL, np.float32)
    inside = tensor[:, place.top :, place.left :][:, : place.height, : place.width]
    planes = inside[:1] if pixels.ndim == 2 else inside[::-1]
    _resize(pixels, planes, spec.resize)
    inside[len(planes) :] = inside[0]
    return tensor


def opencv_resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """The bytes that `cv2.resize(pixels, (width, height))` gives."""
    planes = np.empty((np.atleast_3d(pixels).shape[2], height, width), np.float32)
    _resize(pixels, planes, "opencv")
    resized: Pixels = np.dstack(list(np.rint(planes * 255).astype(np.uint8)))
    return resized.reshape(height, width, *pixels.shape[2:])


def _resize(pixels: Pixels, planes: NDArray[np.float32], resize: str) -> None:
    """Fill each plane from its channel, with levels from 0 to 1."""
    columns = _TAPS[resize](pixels.shape[1], planes.shape[2], vertical=False)
    used, rows = _rows_read(resize, pixels.shape[0], planes.shape[1])
    lines = np.ascontiguousarray(pixels if len(used) == len(pixels) else pixels[used])
    lines = lines.reshape(len(used), -1)
    kind = np.int32 if resize == "opencv" else np.float32
    near, far = columns["near"].astype(kind), columns["far"].astype(kind)
    above, below = rows["near"].astype(kind)[:, None], rows["far"].astype(kind)[:, None]
    for channel, plane in enumerate(planes):
        left = lines.take(columns["first"] * len(planes) + channel, 1)
        right = lines.take(columns["second"] * len(planes) + channel, 1)
        if resize == "opencv":  # whole numbers throughout, with OpenCV's shifts
            across = (left * near + right * far) >> 4
            top, bottom = across[rows["first"]] * above >> 16, across[rows["second"]] * below >> 16
            plane[:] = _levels((top + bottom + 2) >> 2)
        else:
            across = _blend(_levels(left), near, _levels(right), far)
            across.take(rows["first"], 0, plane, "clip")  # the default mode would copy twice
            _blend(plane, above, across.take(rows["second"], 0), below)


def _levels(values: Any) -> Any:
    return np.divide(values, 255, dtype=np.float32)


def _blend(first: Any, near: Any, second: Any, far: Any) -> Any:
    """`first * near + second * far`, into `first`."""
    first *= near
    second *= far
    first += second
    return first


@lru_cache(1024)
def _rows_read(resize: str, source: int, target: int) -> tuple[NDArray[np.intp], NDArray[np.void]]:
    """The source rows that the resize reads, and the vertical taps counted among those alone."""
    table = _TAPS[resize](source, target, vertical=True).copy()
    used, inverse = np.unique([table["first"], table["second"]], return_inverse=True)
    table["first"], table["second"] = inverse.reshape(2, -1)
    return used.astype(np.intp), table
