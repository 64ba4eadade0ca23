"""Darknet's resize and letterbox, bit for bit.

The tables made here are the only statement of that resize: the GPU kernel just applies them.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from yolotrt.darknet.spec import Spec
from yolotrt.vision.pictures import Picture, read_picture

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
    return _placement(spec.width, spec.height, spec.letterbox, width, height)


@lru_cache(1024)
def _placement(wide: int, high: int, letterbox: bool, width: int, height: int) -> Placement:
    new_width, new_height = wide, high
    # Below 2 pixels a side, Darknet divides by zero.
    if letterbox and np.float32(wide) / np.float32(width) < np.float32(high) / np.float32(height):
        new_height = min(max(height * wide // width, 2), high)
    elif letterbox:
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


def resize_table(spec: Spec, width: int, height: int) -> NDArray[np.void]:
    """A `TAP` for each column of the network input, then for each row. `first` is -1 in a margin.

    For OpenCV's resize, `near` and `far` are its whole-number weights, which sum to 2048.
    """
    place = placement(spec, width, height)
    table = np.zeros(spec.width + spec.height, TAP)
    table["first"] = -1
    table[place.left :][: place.width] = taps(width, place.width, vertical=False)
    table[spec.width + place.top :][: place.height] = taps(height, place.height, vertical=True)
    return table


@lru_cache(1024)
def rows_read(source: int, target: int) -> tuple[NDArray[np.intp], NDArray[np.void]]:
    """The source rows that the resize reads, and the vertical taps counted among those alone."""
    table = taps(source, target, vertical=True).copy()
    used, inverse = np.unique([table["first"], table["second"]], return_inverse=True)
    table["first"], table["second"] = inverse.reshape(2, -1)
    return used.astype(np.intp), table


def _blend(first: Any, second: Any, table: NDArray[np.void]) -> None:
    """Into `first`. The table broadcasts to it."""
    first *= table["near"].copy()
    second *= table["far"].copy()
    first += second


def network_input(picture: Picture, spec: Spec) -> NDArray[np.float32]:
    """A picture as the RGB or grey (C, H, W) tensor that Darknet gives its first layer."""
    picture = read_picture(picture, grey=spec.channels == 1)
    height, width = picture.shape[:2]
    place = placement(spec, width, height)
    columns = taps(width, place.width, vertical=False)
    used, rows = rows_read(height, place.height)
    planes = cv2.split(np.ascontiguousarray(picture if len(used) == height else picture[used]))

    tensor = np.full((spec.channels, spec.height, spec.width), FILL, np.float32)
    inside = tensor[:, place.top :, place.left :][:, : place.height, : place.width]
    first, second = np.empty((2, len(used), place.width), np.float32)
    below = np.empty(inside.shape[1:], np.float32)
    for plane, out in zip(reversed(planes), inside, strict=False):
        turned = cv2.transpose(plane)  # so that a column is one stretch of memory
        for tap, levels in (("first", first), ("second", second)):
            np.divide(cv2.transpose(turned.take(columns[tap], 0)), np.float32(255), levels)
        _blend(first, second, columns)
        first.take(rows["first"], 0, out, "clip")  # the default mode would copy twice
        _blend(out, first.take(rows["second"], 0, below, "clip"), rows[:, None])
    inside[len(planes) :] = inside[0]
    return tensor
