"""Expands folders, globs and list files into single sources.

The sources that need PyAV are imported where they are met, as it takes a tenth of a second to load.
"""

from __future__ import annotations

import glob
import logging
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from yolotrt.darknet.formats.data_file import DataFile, is_data_file
from yolotrt.errors import YoloTrtError
from yolotrt.files import read_text, split_lines
from yolotrt.media.listing import MEDIA_SUFFIXES, file_source, first_bytes, listed, sniff
from yolotrt.media.source import STDIN, OnError, PictureSource, Source, reraise
from yolotrt.media.urls import is_url, without_secrets
from yolotrt.text import counted, printable

log = logging.getLogger("yolotrt")

MAX_LIST_BYTES = 256 << 20

_LIST_SUFFIXES = (".txt", ".list")
_LOOKED_INTO = 8
"""Files of each unknown suffix, as a folder can hold a great many that are not media."""


def find_sources(sources: Any, on_error: OnError = reraise) -> list[Source]:
    """The single sources that one source, or a list of them, stands for, in order."""
    found: list[Source] = []
    for source in _flattened(sources):
        try:
            found.extend(_expand(source, on_error))
        except YoloTrtError as error:
            on_error(error)
    urls: list[Any] = [one for one in found if one.kind == "url"]
    names: Counter[str] = Counter()
    for url in urls:
        names[url.name] += 1
        if names[url.name] > 1:  # URLs that differ only in their secrets stay apart
            url.name += f"#{names[url.name]}"
        url.peers = urls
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
        yield _camera(f"camera {source}", source)
    elif isinstance(source, (bytes, bytearray, memoryview)):
        yield PictureSource("<bytes>", source)
    elif not isinstance(source, (str, os.PathLike)):
        yield PictureSource("<array>", source)
    elif (text := os.fspath(source)) == STDIN:
        yield _pipe(STDIN)
    elif is_url(text):
        from yolotrt.media.remote import Url

        yield Url(without_secrets(text), text)
    elif os.path.exists(text):
        yield from _existing(text, on_error)
    elif text.isdecimal() and len(text) < 4:
        yield from _expand(int(text), on_error)
    elif re.search(r"[*?[]", text) and (matches := _glob(text)):
        yield from map(file_source, matches)
    else:
        what = "matches no picture or video" if "*" in text else "there is no such file or folder"
        raise YoloTrtError(f"{without_secrets(text)}: {what}; check the path")


def _existing(path: str, on_error: OnError) -> Iterator[Source]:
    mode, lower = os.stat(path).st_mode, path.lower()
    if stat.S_ISDIR(mode):
        if not (paths := _media_among(_walk(path, on_error), path)):
            raise YoloTrtError(f"{path}: holds no pictures or videos; check the path")
        yield from map(file_source, paths)
    elif stat.S_ISCHR(mode) and os.path.realpath(path).startswith("/dev/video"):
        yield _camera(path, path)
    elif not stat.S_ISREG(mode):
        yield _pipe(path)
    elif is_data_file(path):
        yield from _list_file(str(DataFile(path).file("valid", "train")), on_error)
    elif lower.endswith(_LIST_SUFFIXES) or (
        not lower.endswith(MEDIA_SUFFIXES) and sniff(first_bytes(path)) == "list"
    ):
        yield from _list_file(path, on_error)
    else:
        yield file_source(path)


def _camera(name: str, device: int | str) -> Source:
    from yolotrt.media.live import Camera

    return Camera(name, device)


def _pipe(path: str) -> Source:
    from yolotrt.media.piped import Pipe

    return Pipe(path, path)


def _list_file(path: str, on_error: OnError) -> Iterator[Source]:
    text = read_text(path, MAX_LIST_BYTES, errors="surrogateescape")
    for entry in listed(split_lines(text), path, os.path.dirname(path)):
        if isinstance(entry, Source):
            yield entry
        else:
            on_error(entry)


def _walk(top: str, on_error: OnError) -> Iterator[str]:
    """The files in and below a folder, except hidden ones."""

    def unreadable(error: OSError) -> None:
        on_error(YoloTrtError(f"{error.filename}: cannot be read: {error.strerror}"))

    visited = set()
    for folder, folders, files in os.walk(top, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (os.path.join(folder, name) for name in files if not name.startswith("."))


def _glob(pattern: str) -> list[str]:
    """The pictures and videos that match. Brackets in the folders that exist are plain text."""
    folder = os.path.dirname(pattern)
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    matches = glob.glob(glob.escape(folder) + pattern[len(folder) :], recursive=True)
    return _media_among(filter(os.path.isfile, matches), pattern)


def _media_among(paths: Iterable[str], place: str) -> list[str]:
    """Those with the suffix of a picture or a video, sorted. Other media are told of."""
    media, others = [], defaultdict(list)
    for path in sorted(paths):
        if path.lower().endswith(MEDIA_SUFFIXES):
            media.append(path)
        else:
            others[os.path.splitext(path)[1].lower()].append(path)
    for alike in others.values():
        if example := next(filter(_holds_media, alike[:_LOOKED_INTO]), None):
            log.warning(
                "%s: passed over %s with the unknown suffix of %s, which seems to be a picture or"
                " a video; name such files to have them read",
                *(printable(place), counted(len(alike), "file"), printable(example)),
            )
    return media


def _holds_media(path: str) -> bool:
    with suppress(YoloTrtError):
        holds = sniff(first_bytes(path)) if os.path.isfile(path) else "list"
        if holds == "video":
            from yolotrt.media.recorded import is_video

            return is_video(path)
        return holds != "list"
    return False
