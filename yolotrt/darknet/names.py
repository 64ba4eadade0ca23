"""Class names, from a .names file or through a .data file."""

from __future__ import annotations

from yolotrt.darknet.formats.data_file import DataFile, is_data_file
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, read_text, split_lines

MAX_BYTES = 4 << 20


def read_names(path: PathLike) -> tuple[str, ...]:
    """One name a line, without the spaces after it. Blank lines count, except at the end."""
    if is_data_file(path):
        path = DataFile(path).file("names")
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
