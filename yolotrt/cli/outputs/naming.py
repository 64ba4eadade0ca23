"""Chooses output paths that differ from each other and from every input."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain

from yolotrt.errors import YoloTrtError
from yolotrt.sources import Frame, Source
from yolotrt.sources.source import STDIN


class Inputs:
    """The files that a run reads."""

    def __init__(self, sources: Sequence[Source], others: Iterable[str]) -> None:
        self.sources, self._others = sources, others

    def protect(self, path: str) -> None:
        """Refuse to write `path` if it is an input, under any name or link."""
        if os.path.isfile(path) and _identity(path) in self._identities:
            raise YoloTrtError(f"{path}: is an input and would be overwritten; write elsewhere")

    def relative(self, path: str) -> str:
        """The path from the folder that all inputs share, so that equal names stay apart."""
        return os.path.abspath(path).removeprefix(self._root).lstrip(os.sep)

    def name(self, frame: Frame) -> str:
        """A relative path for what is saved of a frame's source."""
        if frame.source == STDIN:
            return "stdin"
        if os.path.isfile(frame.source):
            return self.relative(frame.source)
        address = frame.source.split("://")[-1].rpartition("@")[2]
        if not frame.live:
            return re.sub(r"[^\w.-]+", "_", address.partition("?")[0]).strip("._")[-50:]
        return re.sub(r"\W+", "_", address).strip("_")[-50:] + time.strftime("_%Y%m%d-%H%M%S")

    @cached_property
    def open_ended(self) -> bool:
        """Whether a pipe may yet name more files."""
        return any(source.kind == "pipe" for source in self.sources)

    @cached_property
    def _root(self) -> str:
        folders = {os.path.dirname(source.target) for source in self.sources if source.is_file}
        if self.open_ended:
            folders.add(os.curdir)
        shared = os.path.commonpath([os.path.abspath(folder) for folder in folders or [os.curdir]])
        return os.path.join(shared, "")

    @cached_property
    def _identities(self) -> set[tuple[int, int] | None]:
        paths = (source.target for source in self.sources if source.is_file)
        return {_identity(path) for path in chain(paths, self._others, [0])}


def _identity(path: str | int) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None
