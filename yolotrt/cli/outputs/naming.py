"""Chooses output paths that differ from each other and from every input."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

from yolotrt.files import PathLike, Protected
from yolotrt.media import Frame, Source
from yolotrt.media.source import STDIN


class Inputs(Protected):
    """The files that a run reads."""

    def __init__(self, sources: Sequence[Source], others: Iterable[PathLike]) -> None:
        paths = (source.target for source in sources if source.is_file)
        super().__init__(chain(paths, others, [0]))  # 0 is standard input, which may be a file
        self.sources = sources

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
