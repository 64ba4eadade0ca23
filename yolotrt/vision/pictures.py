"""Turns a path, encoded bytes or an array into checked pixels, as `cv2.imread` gives them."""

from __future__ import annotations

import io
import os
import stat
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, reading
from yolotrt.vision.video_picture import VideoPicture

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

Pixels: TypeAlias = NDArray[np.uint8]
Picture: TypeAlias = PathLike | bytes | bytearray | memoryview | Pixels | VideoPicture

ENCODED_TYPES = (str, os.PathLike, bytes)
"""The pictures that need decoding, and that cannot change meanwhile."""

MAX_PIXELS = 250_000_000
MAX_BYTES = 1 << 30
ENCODED = "the encoded picture"
"""What errors call a picture that is given as bytes."""

_SMALL_FILE = 16 << 20
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF", "JPEG2000", "AVIF", "SUN")
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_UINT8 = np.dtype(np.uint8)
_DAMAGED = "is cut short or damaged; copy or save the picture again"


def read_picture(picture: Picture, *, grey: bool = False, name: str = "") -> Pixels:
    """BGR pixels, (H, W, 3), or (H, W) for a grey array. An array is not copied.

    With `grey` the result is always (H, W), as OpenCV decodes or converts to one channel.
    Errors call the picture `name`, if that is given.
    """
    if isinstance(picture, VideoPicture):
        picture = picture.bgr()
    if isinstance(picture, np.ndarray):
        shape = picture.shape
        check_layout(shape, picture.dtype)
        if len(shape) == 2 or shape[2] == 1:
            return picture if len(shape) == 2 else picture[:, :, 0]
        pixels = picture if shape[2] == 3 else picture[:, :, :3]
        return cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)) if grey else pixels
    if isinstance(picture, (str, os.PathLike)):
        return _decode(_file_bytes(picture), name or picture, grey)
    if isinstance(picture, (bytes, bytearray, memoryview)):
        return _decode(bytes(picture), name or ENCODED, grey)
    if picture is None:
        raise YoloTrtError(
            "the picture is None, which OpenCV gives for a file it cannot read; pass the path"
        )
    raise YoloTrtError(
        "a picture is a path, encoded bytes or a BGR uint8 array,"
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


def check_size(width: int, height: int, name: object) -> None:
    """Refuse a picture with no pixels or too many."""
    if width <= 0 or height <= 0:
        raise YoloTrtError(f"{name}: is {width}x{height} and has no pixels; pass at least 1x1")
    if width * height > MAX_PIXELS:
        raise YoloTrtError(
            f"{name}: is {width}x{height}, over the limit of {MAX_PIXELS:,} pixels;"
            " scale it down or cut it into tiles"
        )


def _decode(data: bytes, name: object, grey: bool = False) -> Pixels:
    """The BGR pixels of an encoded picture, turned as its EXIF says. Errors call it `name`."""
    if not data:
        raise YoloTrtError(f"{name}: is empty; copy or save the picture again")
    check_size(*(_quick_size(data, name) or _size(io.BytesIO(data), name)), name)
    # Unlike imread, imdecode refuses a JPEG that is cut short instead of filling it with grey.
    mode = cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), mode)
    except cv2.error as error:
        raise YoloTrtError(
            f"{name}: OpenCV cannot decode it ({error.err}); save it as a smaller JPEG or PNG"
        ) from error
    if pixels is None:
        raise YoloTrtError(f"{name}: {_DAMAGED}")
    return cast(Pixels, pixels)


def read_encoded(file: BinaryIO, name: object) -> bytes:
    """All of an encoded picture. Of a large file, the header is checked before the rest is read."""
    blocks = [file.read(_SMALL_FILE)]
    too_long = False
    if len(blocks[0]) == _SMALL_FILE and file.seekable():
        too_long = file.seek(0, os.SEEK_END) > MAX_BYTES
        check_size(*_size(file, name), name)
        file.seek(_SMALL_FILE)
    while not too_long and len(blocks[-1]) == _SMALL_FILE:
        blocks.append(file.read(_SMALL_FILE))
        too_long = sum(map(len, blocks)) > MAX_BYTES
    if too_long:
        raise YoloTrtError(f"{name}: is over the limit of {MAX_BYTES:,} bytes; scale it down")
    return b"".join(blocks)


def _file_bytes(path: PathLike) -> bytes:
    # Every system call hands the GIL to another decoding thread. These are 4, and open() makes 9.
    try:
        with suppress(OSError):
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size < _SMALL_FILE:
                descriptor = os.open(path, os.O_RDONLY)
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


def _quick_size(data: bytes, name: object) -> tuple[int, int] | None:
    """Width and height of a regular JPEG or PNG, in a twentieth of Pillow's time."""
    with suppress(struct.error):
        if data.startswith(b"\xff\xd8"):
            at = 2
            for _ in range(100):
                lead, marker, length, _, height, width = struct.unpack_from(">BBHBHH", data, at)
                if lead != 0xFF or not 0xC0 <= marker < 0xFF or 0xD0 <= marker <= 0xDA:
                    break
                if marker in _JPEG_FRAMES:
                    return width, height
                at += 2 + length
        elif data.startswith(_PNG_START):
            width, height = struct.unpack_from(">II", data, len(_PNG_START))
            check_size(width, height, name)
            if data.rfind(b"\0\0\0\0IEND\xaeB`\x82") < 0:  # spares libpng's own complaint
                raise YoloTrtError(f"{name}: {_DAMAGED}")
            return width, height
    return None


def _size(file: BinaryIO, name: object) -> tuple[int, int]:
    """Width and height from the header of any format that both Pillow and OpenCV read."""
    file.seek(0)
    opener = header_reader(file.read(16))
    if opener is None:
        raise YoloTrtError(f"{name}: is not a picture in a known format; save it as JPEG or PNG")
    file.seek(0)
    try:
        return opener(file, "").size
    except Exception as error:  # a damaged header raises errors of many kinds
        raise YoloTrtError(f"{name}: {_DAMAGED}") from error


def header_reader(start: bytes) -> Callable[[BinaryIO, str], ImageFile] | None:
    """Pillow's reader for a file that starts with these bytes, if it is a picture."""
    from PIL import Image

    # Image.open would apply Pillow's own, lower, process-wide pixel limit.
    Image.init()
    for kind in _FORMATS:
        opener, accepts = Image.OPEN.get(kind, (None, None))
        if accepts and len(start) > 4 and accepts(start) is True:
            return opener
    return None
