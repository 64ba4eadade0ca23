"""Darknet's `IMAGE`: planes of float32 from 0 to 1, in RGB order."""

from __future__ import annotations

import ctypes
import os
from typing import Any

import numpy as np

from yolotrt.darknet.ops import Array
from yolotrt.errors import YoloTrtError
from yolotrt.vision.letterbox import FILL, letterboxed, taps
from yolotrt.vision.pictures import read_picture

_FloatPointer = ctypes.POINTER(ctypes.c_float)


class IMAGE(ctypes.Structure):
    """A C structure, since programs make their own round a NumPy array's pointer."""

    _fields_ = (
        ("w", ctypes.c_int),
        ("h", ctypes.c_int),
        ("c", ctypes.c_int),
        ("data", _FloatPointer),
    )


def make_image(w: int, h: int, c: int) -> IMAGE:
    """A black image of this width, height and number of channels."""
    return _image(np.zeros((c, h, w), np.float32))


def copy_image_from_bytes(image: IMAGE, data: Any) -> None:
    """Fill an image from rows of interleaved 8-bit RGB, given as bytes or as a C pointer.

    Example:
        copy_image_from_bytes(image, rgb_array.tobytes())
    """
    size = image.h * image.w * image.c
    if isinstance(data, int | ctypes.c_char_p):
        data = ctypes.string_at(data, size)
    pixels = np.frombuffer(data, np.uint8)
    if len(pixels) != size:
        raise YoloTrtError(
            f"copy_image_from_bytes got {len(pixels):,} bytes for an image of"
            f" {image.w}x{image.h}x{image.c}; resize the picture to that, as 8-bit pixels"
        )
    _fill(planes(image), pixels.reshape(image.h, image.w, image.c))


def load_image(path: bytes | str, w: int = 0, h: int = 0) -> IMAGE:
    """Read a picture file, and resize it if a width and a height are given."""
    pixels = read_picture(os.fsdecode(path))
    loaded = np.empty((3, *pixels.shape[:2]), np.float32)
    _fill(loaded, pixels[..., ::-1])
    return _image(resized(loaded, w, h) if w and h else loaded)


def letterbox_image(image: IMAGE, w: int, h: int) -> IMAGE:
    """A copy of this size that keeps the proportions, between grey margins."""
    place = letterboxed(w, h, image.w, image.h)
    boxed = np.full((image.c, h, w), FILL, np.float32)
    inside = boxed[:, place.top :, place.left :][:, : place.height, : place.width]
    inside[:] = resized(planes(image), place.width, place.height)
    return _image(boxed)


def rgbgr_image(image: IMAGE) -> None:
    """Swap red and blue in place."""
    planes(image)[[0, 2]] = planes(image)[[2, 0]]


def free_image(image: IMAGE) -> None:
    """Does nothing, since an image's memory goes with its last reference."""


def planes(image: IMAGE) -> Array:
    """A (C, H, W) view of the image's own memory."""
    if not isinstance(image, IMAGE):
        raise YoloTrtError(
            f"the image is a {type(image).__name__}; make one with make_image and"
            " copy_image_from_bytes, or with load_image"
        )
    return np.ctypeslib.as_array(image.data, (image.c, image.h, image.w))


def resized(source: Array, width: int, height: int) -> Array:
    """Darknet's resize of float planes, or `source` itself if it has the size already."""
    if source.shape[1:] == (height, width):
        return source
    columns = taps(source.shape[2], width, vertical=False)
    rows = taps(source.shape[1], height, vertical=True)
    upper, lower = (
        lines.take(columns["first"], 2) * columns["near"]
        + lines.take(columns["second"], 2) * columns["far"]
        for lines in (source[:, rows["first"]], source[:, rows["second"]])
    )
    result: Array = upper * rows["near"][:, None] + lower * rows["far"][:, None]
    return result


def _fill(target: Array, pixels: Any) -> None:
    np.divide(pixels.transpose(2, 0, 1), np.float32(255), out=target)


def _image(array: Array) -> IMAGE:
    channels, height, width = array.shape
    array = np.ascontiguousarray(array)
    image = IMAGE(width, height, channels, array.ctypes.data_as(_FloatPointer))
    image.memory = array  # the pointer alone would not keep the array from being freed
    return image
