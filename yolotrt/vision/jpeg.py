"""Decodes JPEG with libjpeg-turbo, and tells damage from the harmless oddities of cameras."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import simplejpeg
from numpy.typing import NDArray

START = b"\xff\xd8\xff"

_END = b"\xff\xd9"
_COLOUR_SCAN = b"\xff\xda\x00\x0c\x03"
_EXIF = b"Exif\0\0"
_RESTART_OR_END = re.compile(rb"(\xff[\xd0-\xd7\xd9])")
_HARMLESS = re.compile(r"Invalid SOS parameters|: [1-7] extraneous bytes before marker")
"""Some phones leave unused fields at zero, and some webcams align each marker to a word."""


def size(data: bytes) -> tuple[int, int] | None:
    """Width and height, or None for anything but a JPEG header that simplejpeg takes."""
    if not data.startswith(START):
        return None
    try:
        height, width, _, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):  # the second is for a subsampling that it has no name for
        return None
    return width, height


def decode(data: bytes, grey: bool, *, strict: bool = True) -> NDArray[np.uint8]:
    """BGR or grey pixels. If `strict`, anything that libjpeg reports raises ValueError."""
    colours = "GRAY" if grey else "BGR"
    pixels: NDArray[np.uint8] = simplejpeg.decode_jpeg(data, colours, strict=strict)
    return pixels[:, :, 0] if grey else pixels


def exif(data: bytes) -> bytes:
    """The bytes from the start of the EXIF block on, or none. It comes before the pixels."""
    start = data.find(_EXIF, 0, data.find(_COLOUR_SCAN))
    return data[start : start + 0xFFFF] if start >= 0 else b""


def without_padding(data: bytes) -> bytes:
    """A file that `decode` refused, made fit for a lenient decoder. Raises ValueError if damaged.

    libjpeg reports padding in the same words as the bytes left over after damage. So the padding
    is taken out, and the rest must then make a whole picture.
    """
    import av

    for kept in (_up_to_zeros, _up_to_repeats):
        mended = _unpadded(data + _END, kept)  # some webcams leave out the end marker
        try:
            decode(mended, grey=True)
        except ValueError as error:
            report = error
        else:
            return mended
    if size(data) and not _HARMLESS.search(str(report)):
        raise report
    # libjpeg gives only its first report, so FFmpeg looks for damage behind a harmless one.
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
    with suppress(av.error.PatchWelcomeError):  # a subsampling that FFmpeg lacks
        decoder.decode(av.Packet(mended))
    return mended


def _unpadded(data: bytes, kept: Callable[[bytes], int]) -> bytes:
    """Padding becomes 0xFF, which JPEG allows before any marker. So no offset changes."""
    parts = _RESTART_OR_END.split(data)
    parts[:-1:2] = [part[: kept(part)].ljust(len(part), b"\xff") for part in parts[:-1:2]]
    return b"".join(parts)


def _up_to_zeros(part: bytes) -> int:
    stripped = part.rstrip(b"\0")
    return len(stripped) + stripped.endswith(b"\xff")  # a data byte of 0xFF is followed by a zero


def _up_to_repeats(part: bytes) -> int:
    """Two of the repeated bytes stay, because the picture's own data may end in that value."""
    return len(part.rstrip(part[-1:])) + 2
