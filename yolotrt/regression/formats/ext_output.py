"""Reads the text that AlexeyAB's Darknet prints with `-ext_output`."""

from __future__ import annotations

import re

from yolotrt import files
from yolotrt.errors import YoloTrtError
from yolotrt.regression.formats.output import (
    Entry,
    Output,
    class_numbers,
)
from yolotrt.regression.golden import Tolerance
from yolotrt.text import printable

_PROMPT = "Enter Image Path:"
_SCORE = re.compile(r": (\d{1,3})%$")
_BOX = re.compile(
    r"\(left_x:\s*{0}\s+top_y:\s*{0}\s+width:\s*{0}\s+height:\s*{0}\)".format(r"(-?\d{1,30})")
)


def read_ext_output(text: str, path: files.PathLike, names: tuple[str, ...]) -> Output:
    """Lines that are neither a picture's nor a detection's are passed over."""
    numbers = class_numbers(names)
    entries: list[Entry] = []
    for number, line in enumerate(files.split_lines(text), 1):
        picture, predicted, _ = line.rpartition(": Predicted in ")
        if predicted:
            entries.append(Entry(picture.rpartition(_PROMPT)[2].strip(), len(entries), []))
            continue
        label, bracket, rest = line.rpartition("(left_x:")
        label = (label if bracket else line).strip()
        score = _SCORE.search(label)
        if not score and not bracket:
            continue
        box = _BOX.fullmatch(bracket + rest.rstrip())
        if not (score and box and entries):
            raise YoloTrtError(
                f"{path}:{number}: {printable(line.strip()[:80])} is not a whole detection with"
                " its box, under its picture's line; give all that Darknet prints with -ext_output"
            )
        name = label[: score.start()].strip()
        if len(matching := numbers.get(name, [])) != 1:
            raise YoloTrtError(
                f"{path}:{number}: the model has {len(matching) or 'no'} classes called"
                f" {name[:80]!r}; give Darknet's names file with --names, or use -out JSON"
            )
        left, top, width, height = map(int, box.groups())
        row = matching[0], int(score[1]) / 100, (left, top, left + width, top + height)
        entries[-1].rows.append(row)
    # Whole percentages and pixels: the right edge is the sum of two rounded numbers.
    return Output("ext_output", entries, Tolerance(0.005, 1.0))
