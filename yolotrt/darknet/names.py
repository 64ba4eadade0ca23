"""Class names, from a .names file or through a .data file."""

from __future__ import annotations

import os
import re
from pathlib import Path

from yolotrt.darknet.cfg import quoted
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, read_text, split_lines

MAX_BYTES = 4 << 20


def data_file(path: PathLike, key: str) -> Path:
    """The file that `key` names in a .data file.

    Darknet looks from the working directory. That is usually the .data file's folder or the one
    above it, so those are tried next.
    """
    for line in split_lines(read_text(path, MAX_BYTES, errors="surrogateescape")):
        name, _, value = line.partition("=")
        if name.strip() == key:
            value = re.split(r"\s#", value)[0].strip().replace("\\", "/")
            folder = Path(path).absolute().parent
            for candidate in (Path(value), folder / value, folder.parent / value):
                if os.path.isfile(candidate):
                    return candidate
            raise YoloTrtError(
                f"{path}: {key} is {quoted(value)}, which is not a file; correct the path, or run"
                " from the folder in which you run Darknet"
            )
    raise YoloTrtError(f"{path}: has no line {key}=FILE; add one")


def read_names(path: PathLike) -> tuple[str, ...]:
    """One name a line, without the spaces after it. Blank lines count, except at the end."""
    if Path(path).suffix.lower() == ".data":
        path = data_file(path, "names")
    names = [line.rstrip() for line in split_lines(read_text(path, MAX_BYTES))]
    while names and not names[-1]:
        names.pop()
    return tuple(names)


def class_names(path: PathLike | None, classes: int) -> tuple[str, ...]:
    """Exactly `classes` names: the file's, or without one the class numbers."""
    if path is None:
        return tuple(map(str, range(classes)))
    names = read_names(path)
    if len(names) != classes:
        raise YoloTrtError(
            f"{path}: has {len(names)} names for the model's {classes} classes; give the names"
            " file that it was trained with, one name a line"
        )
    return names
