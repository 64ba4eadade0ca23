"""File plumbing: reads that fail clearly, writes that are all or nothing, the private cache."""

from __future__ import annotations

import hashlib
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from yolotrt.errors import YoloTrtError

PathLike = str | os.PathLike[str]


@contextmanager
def reading(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file, reporting any failure to read it as a `YoloTrtError`."""
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise YoloTrtError(f"{path}: cannot be read: {error.strerror or error}") from error


def read_text(path: PathLike, limit: int, *, errors: str = "strict") -> str:
    """The text of a UTF-8 file of at most `limit` bytes, without its byte-order mark."""
    with reading(path) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise YoloTrtError(f"{path}: is over the limit of {limit:,} bytes; is it the right file?")
    try:
        return data.decode("utf-8-sig", errors)
    except UnicodeDecodeError as error:
        raise YoloTrtError(f"{path}: is not UTF-8 text; save it as UTF-8") from error


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this breaks at nothing but line ends."""
    return re.split(r"\r{0,2}\n|\r", text)


def sha256(path: PathLike) -> str:
    """The SHA-256 of a file, in hexadecimal."""
    digest = hashlib.sha256()
    with reading(path) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a scratch path, of the same suffix, that takes `path`'s place if the block succeeds."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # a device or a pipe is written, not replaced
            yield target
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = target.with_name(f".{secrets.token_hex(8)}.part{target.suffix}")
        try:
            yield scratch
            with suppress(FileNotFoundError):
                shutil.copymode(target, scratch)
            os.replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise YoloTrtError(f"{path}: cannot be written: {error.strerror or error}") from error


@contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that appears whole or not at all, leaving any earlier one unharmed until then."""
    with replacing(path) as scratch, open(scratch, "wb") as file:
        yield file


def cache_dir() -> Path:
    """A folder that only this user can write: `$YOLOTRT_CACHE`, else in the home, else in /tmp."""
    if chosen := os.environ.get("YOLOTRT_CACHE"):
        places = [Path(chosen)]
    else:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        places = [Path(home, "yolotrt"), Path(tempfile.gettempdir(), f"yolotrt-{os.getuid()}")]
    for place in places:
        with suppress(OSError):
            place.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = place.stat()
            if status.st_uid == place.lstat().st_uid == os.getuid():
                if stat.S_IMODE(status.st_mode) & 0o022:
                    continue
                if chosen or os.access(place, os.W_OK):
                    return place
    raise YoloTrtError(
        f"{places[-1]}: cannot hold the cache, which must be a folder of yours that nobody else"
        " can write; set YOLOTRT_CACHE to one"
    )


class Protected:
    """Files that no output may replace, under any name or link. None stands for no file."""

    def __init__(self, inputs: Iterable[PathLike | int | None]) -> None:
        self._inputs = inputs

    def protect(self, output: PathLike) -> None:
        if os.path.isfile(output) and _identity(output) in self._identities:
            raise YoloTrtError(f"{output}: is an input and would be overwritten; write elsewhere")

    @cached_property
    def _identities(self) -> set[tuple[int, int] | None]:
        return {_identity(path) for path in self._inputs if path is not None}


def file_stamp(path: PathLike) -> tuple[int, ...]:
    """It changes when the file is written or replaced, and is empty if there is none."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()


def _identity(path: PathLike | int) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None
