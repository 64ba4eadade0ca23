"""Saves pictures with a mark in their metadata, by which a later run knows them for its own."""

from __future__ import annotations

import io
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image, PngImagePlugin

from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, writing
from yolotrt.overwrite import Kind, head
from yolotrt.vision.pictures import Pixels

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")

DETECTIONS = "detections"
"""The subject of a picture that has boxes drawn on it."""

_JPEG_QUALITY = 95
_IMAGE_DESCRIPTION = 270  # the TIFF and EXIF tag
_TIFF_PREDICTOR = {317: 2}  # compress the differences between neighbouring pixels
_BMP_RESERVED = slice(6, 10)


def picture_kind(subject: str = DETECTIONS) -> Kind:
    """The pictures that `save_picture` wrote with this subject."""
    return Kind(f"a picture of {subject} saved by yolotrt", lambda path: _is_marked(path, subject))


def save_picture(path: PathLike, pixels: Pixels, subject: str = DETECTIONS) -> None:
    """Write a picture, whole or not at all.

    Args:
        path: The file. Its suffix, one of `SUFFIXES`, chooses the format.
        pixels: Rows of BGR bytes.
        subject: What the picture shows, in ASCII. Each subject is a kind of output of its own.

    Example:
        claims.claim("input.png", picture_kind("a network input"))
        save_picture("input.png", pixels, "a network input")
    """
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in SUFFIXES:
        raise YoloTrtError(f"{path}: a picture is saved as {', '.join(SUFFIXES)}")
    try:
        data = _encode(np.ascontiguousarray(pixels), suffix, _mark(subject))
    except (OSError, ValueError) as error:
        raise YoloTrtError(f"{path}: this format cannot hold the picture; use .png") from error
    with writing(path) as file:
        file.write(data)


def _mark(subject: str) -> bytes:
    return f"yolotrt: {subject}".encode("ascii")


def _encode(pixels: Pixels, suffix: str, mark: bytes) -> bytes:
    if suffix in (".jpg", ".jpeg"):
        return _encode_jpeg(pixels, mark)
    height, width = pixels.shape[:2]
    image = Image.frombuffer("RGB", (width, height), pixels, "raw", "BGR", 0, 1)
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[_IMAGE_DESCRIPTION] = mark.decode()
    text.add_text("Comment", mark)
    options: dict[str, dict[str, Any]] = {
        "PNG": {"pnginfo": text, "compress_level": 1, "compress_type": zlib.Z_RLE},
        "TIFF": {"tiffinfo": {**exif, **_TIFF_PREDICTOR}, "compression": "tiff_lzw"},
        "WEBP": {"exif": exif, "lossless": True, "method": 0},
        "BMP": {},
    }
    form = "TIFF" if suffix == ".tif" else suffix[1:].upper()
    file = io.BytesIO()
    image.save(file, form, **options[form])
    if form == "BMP":  # it has no metadata, only four bytes that are the writing program's to use
        file.getbuffer()[_BMP_RESERVED] = _checksum(mark)
    return file.getvalue()


def _encode_jpeg(pixels: Pixels, mark: bytes) -> bytes:
    data: bytes = simplejpeg.encode_jpeg(pixels, _JPEG_QUALITY, "BGR", "420")
    header_end = 4 + int.from_bytes(data[4:6], "big")  # JFIF's segment must stay the first
    comment = b"\xff\xfe" + (len(mark) + 2).to_bytes(2, "big") + mark
    return data[:header_end] + comment + data[header_end:]


def _is_marked(path: Path, subject: str) -> bool:
    mark = _mark(subject)
    if (start := head(path)).startswith(b"BM"):
        return start[_BMP_RESERVED] == _checksum(mark)
    with Image.open(path) as image:
        if image.format == "JPEG":
            return image.info.get("comment") == mark
        if image.format == "PNG":
            return image.info.get("Comment") == mark.decode()
        return image.getexif().get(_IMAGE_DESCRIPTION) == mark.decode()


def _checksum(mark: bytes) -> bytes:
    return zlib.crc32(mark).to_bytes(4, "little")
