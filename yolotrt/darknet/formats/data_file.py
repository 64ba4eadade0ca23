"""The .data file, which names a project's picture lists and class names."""

from __future__ import annotations

import os
import re
from pathlib import Path

from yolotrt.darknet.cfg import quoted
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, read_text, split_lines

MAX_BYTES = 4 << 20


def is_data_file(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".data" and not os.path.isdir(path)


class DataFile:
    """The `key = value` lines of a .data file. As in Darknet, the first of two equal keys wins.

    Example:
        DataFile("data/obj.data").file("valid", "train")  # Path("data/valid.txt")
    """

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self.values: dict[str, str] = {}
        for line in split_lines(read_text(path, MAX_BYTES, errors="surrogateescape")):
            key, _, value = line.partition("=")
            if value := re.split(r"\s#", value)[0].strip():
                self.values.setdefault(key.strip(), value)

    def file(self, *keys: str) -> Path:
        """The file that is named by the first of `keys` that has a line.

        Darknet looks from the working directory. That is usually the .data file's folder or the
        one above it, so those are tried next.
        """
        key = next((key for key in keys if key in self.values), None)
        if key is None:
            raise YoloTrtError(f"{self.path}: has no line {keys[0]}=FILE; add one")
        if path := self._find(key):
            return path
        raise YoloTrtError(
            f"{self.path}: {key} is {quoted(self.values[key])}, which is not a file; correct the"
            " path, or run from the folder in which you run Darknet"
        )

    def files(self) -> list[Path]:
        """This file and every file that it names."""
        return [Path(self.path), *filter(None, map(self._find, self.values))]

    def _find(self, key: str) -> Path | None:
        value, folder = self.values[key].replace("\\", "/"), Path(self.path).absolute().parent
        places = (Path(value), folder / value, folder.parent / value)
        return next(filter(os.path.isfile, places), None)
