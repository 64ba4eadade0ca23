"""Tells what a file holds, by its suffix or its first bytes, and reads lists of paths."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO, Literal

from yolotrt.errors import YoloTrtError
from yolotrt.files import reading
from yolotrt.media.source import PictureSource, Source
from yolotrt.media.urls import without_secrets
from yolotrt.vision.decoding import is_picture

PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif"),
    *(".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".gif", ".mpo", ".dib", ".j2k", ".ras"),
    *(".heic", ".heif", ".hif", ".jxl"),  # not decoded, but refused aloud rather than passed over
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".asf", ".flv", ".3gp", ".ogv", ".mjpg", ".mjpeg", ".h264", ".h265", ".hevc", ".y4m"),
    *(".264", ".265", ".mxf", ".vob", ".m2v", ".m1v", ".m2t", ".f4v", ".3g2", ".ogm", ".qt", ".dv"),
    *(".dav", ".divx", ".ivf", ".nut", ".rm", ".rmvb", ".wtv"),
)
SNIFFED_BYTES = 256
MEDIA_SUFFIXES = PICTURE_SUFFIXES + VIDEO_SUFFIXES
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]|\AYUV4MPEG2 ")


def sniff(start: bytes) -> Literal["picture", "video", "list"]:
    """What a file with no telling name holds, going by its first bytes."""
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):  # UTF-16, which the list reader refuses
        return "list"
    if _BINARY.search(start) or re.match(rb"P[1-6]\s", start):
        return "picture" if is_picture(start) else "video"
    return "list"


def listed(lines: Iterable[str], name: str, folder: str = "") -> Iterator[Source | YoloTrtError]:
    """The files that lines name, from the working directory as in Darknet.

    Darknet usually runs in the list's `folder` or in the one above it, so those are tried next.
    """
    bases = ("", folder, os.path.normpath(os.path.join(folder, os.pardir))) if folder else ("",)
    empty = True
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            yield YoloTrtError(f"{name}: is not UTF-8 text; save it as UTF-8, one path a line")
            return
        bare = line.strip().strip("\"'")
        spellings = (line.rstrip("\r\n"), bare, bare.replace("\\", "/"))
        paths = (os.path.join(base, text) for base in bases for text in spellings)
        if path := next(filter(os.path.isfile, paths), None):
            yield file_source(path)
        elif bare and not bare.startswith("#"):
            shown = without_secrets(bare[:4096])[:300]
            yield YoloTrtError(
                f"{name}:{number}: there is no file '{shown}'; list one path a line, absolute or"
                " from the working directory"
            )
        else:
            continue
        empty = False
    if empty:
        yield YoloTrtError(f"{name}: is empty; give a picture, a video or one path a line")


def file_source(path: str) -> Source:
    """A picture or a video. Why a file cannot be read is told when its turn comes."""
    lower = path.lower()
    video = lower.endswith(VIDEO_SUFFIXES)
    if lower.endswith(".gif"):
        with suppress(YoloTrtError), reading(path) as file:
            video = is_animated(file)
    elif not lower.endswith(MEDIA_SUFFIXES):
        with suppress(YoloTrtError):
            video = sniff(first_bytes(path)) == "video"
    if not video:
        return PictureSource(path, path)
    from yolotrt.media.recorded import VideoFile

    return VideoFile(path, path)


def first_bytes(path: str) -> bytes:
    with reading(path) as file:
        return file.read(SNIFFED_BYTES)


def is_animated(file: BinaryIO) -> bool:
    """Whether it is a GIF of several frames."""
    from PIL.GifImagePlugin import GifImageFile

    with suppress(Exception):  # a damaged file raises errors of many kinds
        return bool(GifImageFile(file).is_animated)
    return False
