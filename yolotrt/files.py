"""File plumbing: reads that fail clearly, writes that are all or nothing, the private cache."""

from __future__ import annotations

import errno
import hashlib
import io
import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from yolotrt.errors import YoloTrtError

PathLike = str | os.PathLike[str]

_MAX_LINKS = 40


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
        data = bytearray()  # one read of the whole limit would allocate that much
        while len(data) <= limit and (block := file.read(1 << 16)):
            data += block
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
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that appears whole or not at all, leaving any earlier one unharmed until then.

    A device, a pipe or `/dev/stdout` is appended to instead. A failed write is a `YoloTrtError`
    that names `path`, and any other error in the block passes unchanged.
    """
    if is_stream(path):
        with writing_in_place(path) as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with _opened(scratch, path) as file:
            yield file
        # The file is closed by now, because Windows cannot rename an open file.
        with blaming(path):
            with suppress(FileNotFoundError):
                shutil.copymode(target, scratch)
            os.replace(scratch, target)
    finally:
        with suppress(OSError):
            scratch.unlink()


def writing_in_place(path: PathLike) -> AbstractContextManager[BinaryIO]:
    """Open a file under its own name, so that what was flushed survives a kill or a full disk."""
    with blaming(path):
        descriptor = _descriptor(path)
        # Opening /dev/stdout anew would empty the file that the shell has redirected it to.
        return _opened(Path(path) if descriptor is None else os.dup(descriptor), path)


def cut_back(path: PathLike, length: int, ending: bytes = b"") -> None:
    """After a failed write in place, keep the first `length` bytes and put `ending` after them."""
    if not is_stream(path):
        with suppress(OSError), open(path, "r+b") as file:
            file.truncate(length)
            file.seek(length)
            file.write(ending)


def is_stream(path: PathLike) -> bool:
    """Whether the path is a device, a pipe, or the name of an open descriptor like /dev/stdout."""
    if _descriptor(path) is not None:
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _descriptor(path: PathLike) -> int | None:
    """The number of this process's open file that the path names, directly or through links."""
    for _ in range(_MAX_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


@contextmanager
def _opened(target: Path | int, shown: PathLike) -> Iterator[BinaryIO]:
    with blaming(shown):
        if isinstance(target, Path) and not target.parent.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
        file = io.BufferedWriter(_OutputFile(target, shown))
    try:
        yield file
    except BaseException:
        with suppress(OSError, YoloTrtError):  # the first error is the one to report
            file.close()
        raise
    with blaming(shown):
        file.close()


class _OutputFile(io.FileIO):
    """A file whose failed writes name the path that the user gave."""

    def __init__(self, target: Path | int, shown: PathLike) -> None:
        super().__init__(target, "w")
        self._shown = shown

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            with blaming(self._shown):
                raise

    def fileno(self) -> int:
        # NumPy and Pillow write straight to a descriptor if they get one, which bypasses `write`.
        raise io.UnsupportedOperation("fileno")


@contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Report an `OSError` in the block as a failure to write `path`."""
    try:
        yield
    except BrokenPipeError:  # the reader has had enough, which is no fault of the file
        raise
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None:
            raise BrokenPipeError from error  # that is how Windows reports a closed pipe
        raise YoloTrtError(f"{path}: cannot be written: {error.strerror or error}") from error


def cache_dir() -> Path:
    """A folder that only this user can write: `$YOLOTRT_CACHE`, else the system's usual place."""
    chosen = os.environ.get("YOLOTRT_CACHE")
    places = [Path(chosen)] if chosen else _usual_cache_dirs()
    for place in places:
        with suppress(OSError):
            place.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _is_private(place) and (chosen or os.access(place, os.W_OK)):
                return place
    raise YoloTrtError(
        f"{places[-1]}: cannot hold the cache, which must be a folder of yours that nobody else"
        " can write; set YOLOTRT_CACHE to one"
    )


def _usual_cache_dirs() -> list[Path]:
    if sys.platform == "win32":
        return [Path(os.environ.get("LOCALAPPDATA") or tempfile.gettempdir(), "yolotrt")]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [Path(home, "yolotrt"), Path(tempfile.gettempdir(), f"yolotrt-{os.getuid()}")]


def _is_private(folder: Path) -> bool:
    if sys.platform == "win32":  # it has access lists, and its owner and mode bits mean nothing
        return True
    status = folder.stat()
    owned = status.st_uid == folder.lstat().st_uid == os.getuid()
    return owned and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def file_stamp(path: PathLike) -> tuple[int, ...]:
    """It changes when the file is written or replaced, and is empty if there is none."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()
