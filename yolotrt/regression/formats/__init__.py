"""Reads the results that another program saved. The content tells the format."""

from __future__ import annotations

import re
from pathlib import Path

from yolotrt import files
from yolotrt.errors import YoloTrtError
from yolotrt.regression.formats.ext_output import read_ext_output
from yolotrt.regression.formats.json_files import read_json_lines, read_json_list
from yolotrt.regression.formats.label_folder import read_label_files
from yolotrt.regression.formats.output import Output
from yolotrt.regression.golden import MAX_BYTES

_OBJECT = re.compile(r"\s*\{")
_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*(\{|\]|$)")


def read_output(path: files.PathLike, names: tuple[str, ...]) -> Output:
    """A file of JSON, or else of Darknet's text. `names` are the model's classes."""
    text = files.read_text(path, MAX_BYTES)
    if _OBJECT.match(text):
        return read_json_lines(text, path)
    if _LIST_OF_OBJECTS.match(text):
        return read_json_list(text, path, len(names))
    return read_ext_output(text, path, names)


def read_results(path: Path, names: tuple[str, ...]) -> Output:
    """What `read_output` reads, or label or KITTI files: a folder of them, or one."""
    if path.is_dir():
        return read_label_files(path, names)
    output = read_output(path, names)
    if output.source != "ext_output" or output.entries:
        return output
    if path.suffix.lower() == ".txt":
        return read_label_files(path, names)
    raise YoloTrtError(
        f"{path}: holds no results; give JSON lines, Darknet's -out JSON, COCO results, or a"
        " folder of label or KITTI files"
    )
