"""Names what is saved of each source."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from functools import cached_property

from yolotrt.media import Frame, Source
from yolotrt.media.source import STDIN

_LONGEST_ADDRESS = 50


class Names:
    """Relative paths for the sources of one run."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self.open_ended = any(source.kind == "pipe" for source in sources)
        """Whether a pipe may yet name more files."""

    def of_file(self, path: str) -> str:
        """The path from the folder that all inputs share, so that equal names stay apart."""
        return _absolute(path).removeprefix(self._root).lstrip(os.sep)

    def of_frame(self, frame: Frame) -> str:
        """The name of a frame's source. That of a live one ends in the date and time."""
        if frame.source == STDIN:
            return "stdin"
        if os.path.isfile(frame.source):
            return self.of_file(frame.source)
        address = frame.source.split("://")[-1].rpartition("@")[2]
        if not frame.live:
            name = re.sub(r"[^\w.-]+", "_", address.partition("?")[0])
            return name[-_LONGEST_ADDRESS:].strip("._")
        name = re.sub(r"\W+", "_", address).strip("_")
        if len(name) > _LONGEST_ADDRESS:  # cameras differ in the host or at the end of the path
            name = f"{name[: _LONGEST_ADDRESS // 2]}_{name[-_LONGEST_ADDRESS // 2 :]}"
        return name + time.strftime("_%Y%m%d-%H%M%S")

    @cached_property
    def _root(self) -> str:
        folders = {os.path.dirname(source.target) for source in self.sources if source.is_file}
        if self.open_ended or not folders:
            folders.add(os.curdir)
        return os.path.join(os.path.commonpath([_absolute(folder) for folder in folders]), "")


def _absolute(path: str) -> str:
    """Without the drive, since paths on two of Windows' drives share no folder."""
    return os.path.splitdrive(os.path.abspath(path))[1] or os.sep
