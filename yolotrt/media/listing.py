"""Expands folders, globs and list files into single sources."""

from __future__ import annotations

import glob
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from yolotrt.errors import YoloTrtError
from yolotrt.files import read_text, reading, split_lines
from yolotrt.media.source import STDIN, OnError, Source, reraise
from yolotrt.media.urls import is_url, without_secrets
from yolotrt.vision.pictures import header_reader

PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif"),
    *(".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".gif"),
    *(".heic", ".heif", ".jxl"),  # not decoded, but refused aloud rather than passed over
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".asf", ".flv", ".3gp", ".ogv", ".mjpg", ".mjpeg", ".h264", ".h265", ".hevc", ".y4m"),
)
MAX_LIST_BYTES = 256 << 20
SNIFFED_BYTES = 256

_LIST_SUFFIXES = (".txt", ".list")
_MEDIA_SUFFIXES = PICTURE_SUFFIXES + VIDEO_SUFFIXES
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]|\AYUV4MPEG2 ")


def find_sources(sources: Any, on_error: OnError = reraise) -> list[Source]:
    """The single sources that one source, or a list of them, stands for, in order."""
    found: list[Source] = []
    urls: Counter[str] = Counter()
    for source in _flattened(sources):
        try:
            found.extend(_expand(source, on_error))
        except YoloTrtError as error:
            on_error(error)
    for at, one in enumerate(found):  # URLs that differ only in their secrets stay apart
        if one.kind == "url":
            urls[one.name] += 1
            if urls[one.name] > 1:
                found[at] = replace(one, name=f"{one.name}#{urls[one.name]}")
    return found


def list_pictures(sources: Any) -> list[Path]:
    """The picture files in files, folders, globs and list files. There is at least one."""
    pictures = []
    for given in _flattened(sources):
        found = find_sources(given)
        paths = [Path(one.target) for one in found if one.kind == "picture" and one.is_file]
        if not paths:
            raise YoloTrtError(
                f"{found[0].name}: is not a picture file; give pictures, or a folder, glob or"
                " list file of them"
            )
        pictures += paths
    if not pictures:
        raise YoloTrtError("no pictures were given; give pictures, a folder, a glob or a list file")
    return pictures


def sniff(start: bytes) -> Literal["picture", "video", "list"]:
    """What a file with no telling name holds, going by its first bytes."""
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):  # UTF-16, which the list reader refuses
        return "list"
    if _BINARY.search(start) or re.match(rb"P[1-6]\s", start):
        return "picture" if header_reader(start) else "video"
    return "list"


def listed(lines: Iterable[str], name: str, folder: str = "") -> Iterator[Source | YoloTrtError]:
    """The files that lines name, from the working directory as in Darknet, else from `folder`."""
    empty = True
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            yield YoloTrtError(f"{name}: is not UTF-8 text; save it as UTF-8, one path a line")
            return
        bare = line.strip().strip("\"'")
        spellings = (line.rstrip("\r\n"), bare, bare.replace("\\", "/"))
        paths = (os.path.join(base, text) for base in ("", folder) for text in spellings)
        if path := next(filter(os.path.isfile, paths), None):
            yield _media(path)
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


def _flattened(sources: Any) -> Iterator[Any]:
    single = (str, bytes, bytearray, memoryview)
    if (
        isinstance(sources, single)
        or hasattr(sources, "shape")
        or not isinstance(sources, Iterable)
    ):
        yield sources
    else:
        for source in sources:
            if isinstance(sources, Iterator) and hasattr(source, "shape"):
                raise YoloTrtError("an iterator of arrays is not a source; pass it to stream()")
            yield from _flattened(source)


def _expand(source: Any, on_error: OnError) -> Iterator[Source]:
    if isinstance(source, Source):
        yield source
    elif isinstance(source, int):
        yield Source("camera", f"camera {source}", source)
    elif isinstance(source, (bytes, bytearray, memoryview)):
        yield Source("picture", "<bytes>", source)
    elif not isinstance(source, (str, os.PathLike)):
        yield Source("picture", "<array>", source)
    elif (text := os.fspath(source)) == STDIN:
        yield Source("pipe", STDIN, STDIN)
    elif is_url(text):
        yield Source("url", without_secrets(text), text)
    elif os.path.exists(text):
        yield from _existing(text, on_error)
    elif text.isdecimal() and len(text) < 4:
        yield from _expand(int(text), on_error)
    elif re.search(r"[*?[]", text) and (matches := _glob(text)):
        yield from map(_media, matches)
    else:
        what = "matches no picture or video" if "*" in text else "there is no such file or folder"
        raise YoloTrtError(f"{without_secrets(text)}: {what}; check the path")


def _existing(path: str, on_error: OnError) -> Iterator[Source]:
    mode, lower = os.stat(path).st_mode, path.lower()
    if stat.S_ISDIR(mode):
        if not (paths := sorted(_walk(path, on_error))):
            raise YoloTrtError(f"{path}: holds no pictures or videos; check the path")
        yield from map(_media, paths)
    elif stat.S_ISCHR(mode) and os.path.realpath(path).startswith("/dev/video"):
        yield Source("camera", path, path)
    elif not stat.S_ISREG(mode):
        yield Source("pipe", path, path)
    elif lower.endswith(_LIST_SUFFIXES) or (
        not lower.endswith(_MEDIA_SUFFIXES) and sniff(_start(path)) == "list"
    ):
        text = read_text(path, MAX_LIST_BYTES, errors="surrogateescape")
        for entry in listed(split_lines(text), path, os.path.dirname(path)):
            if isinstance(entry, Source):
                yield entry
            else:
                on_error(entry)
    else:
        yield _media(path)


def _media(path: str) -> Source:
    """A picture or a video. Why a file cannot be read is told when its turn comes."""
    lower = path.lower()
    video = lower.endswith(VIDEO_SUFFIXES)
    if lower.endswith(".gif"):
        video = _is_animated(path)
    elif not lower.endswith(_MEDIA_SUFFIXES):
        with suppress(YoloTrtError):
            video = sniff(_start(path)) == "video"
    return Source("video" if video else "picture", path, path)


def _start(path: str) -> bytes:
    with reading(path) as file:
        return file.read(SNIFFED_BYTES)


def _is_animated(path: str) -> bool:
    from PIL.GifImagePlugin import GifImageFile

    with suppress(Exception), reading(path) as file:
        return bool(GifImageFile(file).is_animated)
    return False


def _walk(top: str, on_error: OnError) -> Iterator[str]:
    """The pictures and videos in and below a folder, except hidden ones."""

    def unreadable(error: OSError) -> None:
        on_error(YoloTrtError(f"{error.filename}: cannot be read: {error.strerror}"))

    visited = set()
    for folder, folders, files in os.walk(top, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in files:
            if name.lower().endswith(_MEDIA_SUFFIXES) and not name.startswith("."):
                yield os.path.join(folder, name)


def _glob(pattern: str) -> list[str]:
    """The pictures and videos that match. Brackets in the folders that exist are plain text."""
    folder = os.path.dirname(pattern)
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    matches = glob.glob(glob.escape(folder) + pattern[len(folder) :], recursive=True)
    return sorted(
        path for path in matches if path.lower().endswith(_MEDIA_SUFFIXES) and os.path.isfile(path)
    )
