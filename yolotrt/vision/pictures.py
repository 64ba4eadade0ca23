"""Turns whatever a user passes as a picture into checked BGR pixels."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from PIL import Image

from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, reading
from yolotrt.vision.decoding import MAX_PIXELS as MAX_PIXELS
from yolotrt.vision.decoding import Pixels as Pixels
from yolotrt.vision.decoding import check_size as check_size
from yolotrt.vision.decoding import decode, from_image, open_header, to_grey
from yolotrt.vision.video_picture import VideoPicture


@dataclass(frozen=True, eq=False)
class RGB:
    """Declares an array to be in RGB or RGBA order. A bare array is taken to be BGR.

    Args:
        array: `uint8` pixels of shape (height, width, 3 or 4). They are not copied.

    Example:
        found = detector(RGB(imageio.imread("dog.jpg")))
    """

    array: Any


Picture: TypeAlias = (
    PathLike | bytes | bytearray | memoryview | BinaryIO | Image.Image | Pixels | RGB | VideoPicture
)

ENCODED_TYPES = (str, os.PathLike, bytes)
"""The pictures that need decoding, and that cannot change meanwhile."""

MAX_BYTES = 1 << 30
ENCODED = "the encoded picture"
"""What errors call a picture that is given as bytes."""

_SMALL_FILE = 16 << 20
_UINT8 = np.dtype(np.uint8)
_READ_BINARY = os.O_RDONLY | getattr(os, "O_BINARY", 0)  # Windows opens as text by default


def read_picture(picture: Picture, *, grey: bool = False, name: str = "") -> Pixels:
    """The upright BGR pixels of a picture, (H, W, 3), or (H, W) for a grey array.

    Args:
        picture: A path, an encoded picture as bytes or a binary file object, a PIL image, a BGR
            array or `RGB(array)`. An array is not copied.
        grey: Always give (H, W), as OpenCV decodes or converts to one channel.
        name: What errors call the picture.

    Example:
        height, width, _ = read_picture("dog.jpg").shape
    """
    if isinstance(picture, VideoPicture):
        picture = picture.bgr()
    if isinstance(picture, np.ndarray):
        shape = picture.shape
        check_layout(shape, picture.dtype)
        if len(shape) == 2 or shape[2] == 1:
            return picture if len(shape) == 2 else picture[:, :, 0]
        pixels = picture if shape[2] == 3 else picture[:, :, :3]
        return to_grey(pixels) if grey else pixels
    if isinstance(picture, (str, os.PathLike)):
        return decode(_file_bytes(picture), name or picture, grey)
    if isinstance(picture, (bytes, bytearray, memoryview)):
        return decode(bytes(picture), name or ENCODED, grey)
    if isinstance(picture, RGB):
        if not isinstance(picture.array, np.ndarray):
            raise YoloTrtError(f"RGB() takes a NumPy array, not {type(picture.array).__name__}")
        pixels = read_picture(picture.array)
        return read_picture(pixels[:, :, ::-1] if pixels.ndim == 3 else pixels, grey=grey)
    if isinstance(picture, Image.Image):
        return from_image(picture, name or getattr(picture, "filename", "") or "the image", grey)
    if hasattr(picture, "read"):
        name = name or str(getattr(picture, "name", None) or ENCODED)
        return decode(_object_bytes(picture, name), name, grey)
    if picture is None:
        raise YoloTrtError(
            "the picture is None, which OpenCV gives for a file it cannot read; pass the path"
        )
    raise YoloTrtError(
        "a picture is a path, encoded bytes, a file object, a PIL image or a BGR uint8 array,"
        f" not {type(picture).__name__}; convert it, or pass several to batch() or stream()"
    )


def check_layout(shape: tuple[int, ...], dtype: Any) -> None:
    """Refuse all but uint8 rows and columns, of one, three or four channels."""
    if dtype != _UINT8:
        raise YoloTrtError(
            f"the picture array is {np.dtype(dtype)}, not uint8; scale it to 0-255 and convert it"
        )
    if len(shape) != 2 and (len(shape) != 3 or shape[2] not in (3, 1, 4)):
        if len(shape) == 3 and shape[0] in (3, 1, 4):
            remedy = "it looks channel-first, so pass array.transpose(1, 2, 0), in BGR order"
        elif len(shape) == 4:
            remedy = "pass several pictures to batch()"
        else:
            remedy = "pass BGR or grey pixels, or an encoded picture as bytes"
        raise YoloTrtError(
            f"the picture array has shape {tuple(shape)}, not (height, width, 3); {remedy}"
        )
    check_size(shape[1], shape[0], "the picture array")


def read_encoded(file: BinaryIO, name: object) -> bytes:
    """All of an encoded picture. Of a large file, the header is checked before the rest is read."""
    data = file.read(_SMALL_FILE)
    if len(data) < _SMALL_FILE:
        return data
    if file.seekable():
        check_size(*open_header(file, name).size, name)
        _check_length(file.seek(0, os.SEEK_END), name)
        file.seek(_SMALL_FILE)
    return _read_rest(file, name, data)


def _read_rest(file: BinaryIO, name: object, start: bytes = b"") -> bytes:
    """A file may give less than it is asked for before its end, as a socket does."""
    data = bytearray(start)
    while block := file.read(_SMALL_FILE):
        data += block
        _check_length(len(data), name)
    return bytes(data)


def _check_length(length: int, name: object) -> None:
    if length > MAX_BYTES:
        raise YoloTrtError(f"{name}: is over the limit of {MAX_BYTES:,} bytes; scale it down")


def _object_bytes(file: Any, name: str) -> bytes:
    try:
        if not isinstance(file.read(0), bytes):
            raise YoloTrtError(f"{name}: is open as text; open it with mode 'rb'")
        data = _read_rest(file, name)
    except (OSError, ValueError) as error:  # the second is for a closed file
        raise YoloTrtError(f"{name}: cannot be read: {error}") from error
    if not data:
        raise YoloTrtError(f"{name}: has nothing left to read; if it was read before, seek(0)")
    return data


def _file_bytes(path: PathLike) -> bytes:
    # Every system call hands the GIL to another decoding thread. These are 4, and open() makes 9.
    try:
        with suppress(OSError):
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size < _SMALL_FILE:
                descriptor = os.open(path, _READ_BINARY)
                try:
                    return os.read(descriptor, status.st_size)
                finally:
                    os.close(descriptor)
    except ValueError as error:
        raise YoloTrtError(
            f"{os.fspath(path)[:40]!r}: is not a path; pass an encoded picture as bytes"
        ) from error
    with reading(path) as file:
        return read_encoded(file, path)
