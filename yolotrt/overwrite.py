"""Keeps a command from replacing a user's file by surprise.

A command claims each path before it starts work, and later writes it with `files.writing`:

    JUNIT = Kind.starting_with("a JUnit report of yolotrt", rb'<testsuites name="yolotrt"')
    claims = Claims(inputs=[golden], overwrite=args.overwrite)
    claims.claim(args.junit, JUNIT)
"""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, is_stream

HEAD_BYTES = 1 << 16

_LONGEST_LINE = 1 << 26
_STDIN, _STDOUT = 0, 1


@dataclass(frozen=True)
class Kind:
    """A kind of output, such as a golden file or a saved picture."""

    name: str
    """Completes "exists, and is not ...", as in "a golden file"."""
    recognises: Callable[[Path], bool]
    """Whether a file's content shows it to be of this kind. Raising an exception means no."""

    @classmethod
    def starting_with(cls, name: str, pattern: bytes) -> Kind:
        """The kind whose first `HEAD_BYTES` match a regular expression, where `.` is any byte."""
        return cls(name, lambda path: re.match(pattern, head(path), re.DOTALL) is not None)

    @classmethod
    def of_lines(cls, name: str, *patterns: bytes, besides: bytes = b"") -> Kind:
        """The kind of text in which every line matches one of these regular expressions.

        Lines may also match `besides`, but those alone do not show a file to be of this kind.
        """
        telling, other = re.compile(b"|".join(patterns)), re.compile(besides)

        def recognises(path: Path) -> bool:
            shown = False
            with open(path, "rb") as file:
                while line := file.readline(_LONGEST_LINE):
                    if telling.fullmatch(line := line.rstrip(b"\r\n")):
                        shown = True
                    elif not other.fullmatch(line):
                        return False
            return shown

        return cls(name, recognises)


def head(path: PathLike) -> bytes:
    """The first `HEAD_BYTES` of a file."""
    with open(path, "rb") as file:
        return file.read(HEAD_BYTES)


class Claims:
    """The files that one run writes, checked against each other and against those it reads.

    Args:
        inputs: The files that the run reads, besides standard input. None and paths that do not
            exist are passed over. They are examined only once an output is found to exist.
        overwrite: Whether a file may be replaced whatever it holds. An input never is.
    """

    def __init__(self, inputs: Iterable[PathLike | None] = (), overwrite: bool = False) -> None:
        self.overwrite = overwrite
        self._unexamined: list[Iterable[PathLike | int | None]] = [inputs, [_STDIN]]
        self._inputs: set[tuple[int, int] | None] = set()
        self._claimed: set[str] = set()
        self._folders: set[str] = set()
        self._replaced: dict[tuple[int, int] | None, PathLike] = {}

    def claim(self, path: PathLike | None, kind: Kind) -> None:
        """Reserve a path for one output, or raise `YoloTrtError`. None stands for no output."""
        if path is None:
            return
        self.check(path, kind)
        if not is_stream(path):
            self._claimed.add(key := path_key(path))
            self._folders.update(_parents(key))
            if os.path.exists(path):
                self._replaced[_identity(path)] = path

    def check(self, path: PathLike, kind: Kind) -> None:
        """Raise what `claim` would raise, but leave the path free."""
        if os.path.isfile(path) and self.is_input(path):
            raise _input_error(path)
        if is_stream(path):
            return
        key = path_key(path)
        if os.path.isdir(path) or not os.path.basename(path):
            raise YoloTrtError(f"{path or repr('')}: is a folder; name a file")
        if key in self._folders or key in self._claimed:
            raise _shared_error(path)
        self._check_folder(path, _parents(key))
        if os.path.isfile(path):
            self._check_content(Path(path), kind)

    def claim_folder(self, path: PathLike) -> None:
        """Reserve a folder, which need not exist yet. Its files are claimed one by one."""
        folders = [key := path_key(path), *_parents(key)]
        self._check_folder(path, folders)
        self._folders.update(folders)

    def add_inputs(self, inputs: Iterable[PathLike | None]) -> None:
        """Protect inputs that turn up later, and raise if an output has claimed one of them."""
        paths = [path for path in inputs if path is not None]
        self._unexamined.append(paths)
        for path in paths if self._replaced else ():
            claimed = self._replaced.get(_identity(path))
            if claimed is not None and _identity(claimed) == _identity(path):
                raise _input_error(claimed)

    def is_vacant(self, folder: PathLike) -> bool:
        """Whether nothing is at this path, and no output has been claimed below it."""
        return not os.path.exists(folder) and path_key(folder) not in self._folders

    def is_input(self, path: PathLike) -> bool:
        """Whether the run reads this file, under any name or link."""
        while self._unexamined:
            self._inputs.update(_identity(one) for one in self._unexamined.pop() if one is not None)
        identity = _identity(path)
        return identity is not None and identity in self._inputs

    def _check_folder(self, path: PathLike, folders: list[str]) -> None:
        """Refuse a place that could not be written once the work is done."""
        if not self._claimed.isdisjoint(folders):
            raise _shared_error(path)
        folder = next(filter(os.path.exists, folders), folders[-1])
        if not os.path.isdir(folder):
            raise YoloTrtError(f"{path}: cannot be written: {folder} is not a folder")
        if not os.access(folder, os.W_OK):
            raise YoloTrtError(f"{path}: cannot be written: no permission to write in {folder}")

    def _check_content(self, path: Path, kind: Kind) -> None:
        if _identity(path) == _identity(_STDOUT):
            raise YoloTrtError(f"{path}: already takes standard output; name another file")
        if self.overwrite:
            return
        status = path.stat()
        if status.st_size and not _is_of_kind(path, kind):
            fault = f"exists, and is not {kind.name}"
        elif not status.st_mode & stat.S_IWUSR:
            fault = "is read-only"
        else:
            return
        raise YoloTrtError(f"{path}: {fault}; write elsewhere, or replace it with --overwrite")


def _is_of_kind(path: Path, kind: Kind) -> bool:
    try:
        return kind.recognises(path)
    except Exception:  # the file may hold anything, so its reader may fail in any way
        return False


def _parents(path: str) -> list[str]:
    """The folders above an absolute path, from the nearest."""
    parent = os.path.dirname(path)
    return [] if parent == path else [parent, *_parents(parent)]


def _shared_error(path: PathLike) -> YoloTrtError:
    return YoloTrtError(f"{path}: is wanted by two outputs; give each a name of its own")


def _input_error(path: PathLike) -> YoloTrtError:
    return YoloTrtError(f"{path}: is an input and would be overwritten; write elsewhere")


def path_key(path: PathLike) -> str:
    """Equal for two names of one path. Windows and macOS ignore case."""
    real = os.path.realpath(path)
    return real.lower() if sys.platform in ("win32", "darwin") else real


def _identity(path: PathLike | int) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None
