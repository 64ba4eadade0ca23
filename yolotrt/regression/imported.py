"""Reads what AlexeyAB's `detector test` writes: `-out` JSON and `-ext_output` text."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from yolotrt import files
from yolotrt.darknet.formats.datasets import LOWEST_JSON_SCORE
from yolotrt.errors import YoloTrtError
from yolotrt.fields import MAX_BYTES, Field
from yolotrt.regression.golden import Row, Tolerance
from yolotrt.text import printable

_JSON_START = re.compile(r"\s*\[\s*(\{|\]|$)")
# Darknet does not escape these two strings. Its spacing tells them from any formatter's.
_RAW_FILENAME = re.compile(r'^( "filename":")(.*)(", ?\r?)$', re.MULTILINE)
_RAW_NAME = re.compile(r'^(  \{"class_id":\d+, "name":")(.*)(", "relative_coord)', re.MULTILINE)
_PROMPT = "Enter Image Path:"
_SCORE = re.compile(r": (\d{1,3})%$")
_BOX = re.compile(
    r"\(left_x:\s*{0}\s+top_y:\s*{0}\s+width:\s*{0}\s+height:\s*{0}\)".format(r"(-?\d{1,30})")
)


@dataclass(frozen=True)
class Output:
    source: str
    rounding: Tolerance
    relative: bool
    """Whether corners, and their rounding, are fractions of the picture and not pixels."""
    lowest_conf: float
    pictures: list[tuple[str, list[Row]]]
    """Each picture's path as Darknet was given it, and its detections."""


def read_output(path: files.PathLike, names: tuple[str, ...]) -> Output:
    """Read either kind. `names` are the model's classes, since the text has no class numbers."""
    text = files.read_text(path, MAX_BYTES)
    output = (_read_json if _JSON_START.match(text) else _read_text)(text, path, names)
    if not output.pictures:
        raise YoloTrtError(
            f"{path}: holds no picture's results; give what AlexeyAB's `darknet detector test`"
            " writes with -out, or prints with -ext_output"
        )
    return output


def _read_json(text: str, path: files.PathLike, names: tuple[str, ...]) -> Output:
    for pattern in (_RAW_FILENAME, _RAW_NAME):
        text = pattern.sub(lambda raw: raw[1] + json.dumps(raw[2])[1:-1] + raw[3], text)
    remedy = "give the whole file that `darknet detector test -out` wrote for this model"
    pictures = []
    for frame in Field.parse(text, path, remedy).items():
        rows: list[Row] = []
        for found in frame["objects"].items():
            x, y, width, height = (
                found["relative_coordinates"][key].number(-1e20, 1e20)
                for key in ("center_x", "center_y", "width", "height")
            )
            box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
            class_id = found["class_id"].integer(0, len(names) - 1)
            rows.append((class_id, found["confidence"].number(0), box))
        pictures.append((frame["filename"].path(), rows))
    # Six decimals: half a unit on the centre and a quarter on the half-width.
    return Output("out", Tolerance(5e-7, 7.5e-7), True, LOWEST_JSON_SCORE, pictures)


def _read_text(text: str, path: files.PathLike, names: tuple[str, ...]) -> Output:
    numbers: dict[str, list[int]] = {}
    for number, name in enumerate(names):
        numbers.setdefault(name.strip(), []).append(number)
    pictures: list[tuple[str, list[Row]]] = []
    for number, line in enumerate(files.split_lines(text), 1):
        picture, predicted, _ = line.rpartition(": Predicted in ")
        if predicted:
            pictures.append((picture.rpartition(_PROMPT)[2].strip(), []))
            continue
        label, bracket, rest = line.rpartition("(left_x:")
        label = (label if bracket else line).strip()
        score = _SCORE.search(label)
        if not score and not bracket:
            continue
        box = _BOX.fullmatch(bracket + rest.rstrip())
        if not (score and box and pictures):
            raise YoloTrtError(
                f"{path}:{number}: {printable(line.strip()[:80])} is not a whole detection with"
                " its box, under its picture's line; give all that Darknet prints with -ext_output"
            )
        name = label[: score.start()].strip()
        if len(matching := numbers.get(name, [])) != 1:
            raise YoloTrtError(
                f"{path}:{number}: the model has {len(matching) or 'no'} classes called"
                f" {name[:80]!r}; give Darknet's names file with --names, or import -out JSON"
            )
        left, top, width, height = map(int, box.groups())
        corners = left, top, left + width, top + height
        pictures[-1][1].append((matching[0], int(score[1]) / 100, corners))
    # Whole percentages and pixels: the right edge is the sum of two rounded numbers.
    return Output("ext_output", Tolerance(0.005, 1.0), False, 0.0, pictures)
