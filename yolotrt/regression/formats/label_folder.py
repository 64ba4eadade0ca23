"""Reads a folder with one text file a picture: Darknet's label files, or DeepStream's KITTI."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from yolotrt import files
from yolotrt.darknet.formats.labels import MAX_BYTES
from yolotrt.errors import YoloTrtError
from yolotrt.regression.formats.output import (
    NO_SCORE,
    Entry,
    Output,
    class_numbers,
    corners,
    rounding_of,
)
from yolotrt.regression.golden import Row, Tolerance

_KITTI_LAYOUTS = {15: 3, 14: 3, 16: 4}
"""For each count of numbers after the class name, where the box starts among them. They are a line
with a score, one without, and a tracker's, which begins with the track's id."""
_LARGEST = 1e20
_FORMS = (
    "write each detection as `class centre_x centre_y width height`, with or without a score, or"
    " as a KITTI line"
)


def read_label_files(path: Path, names: tuple[str, ...]) -> Output:
    """Read every .txt file under a folder, or one such file. `names` are the model's classes."""
    lines = {file: list(_lines(file)) for file in text_files(path)}
    if not lines:
        raise YoloTrtError(f"{path}: holds no .txt files; give a folder of label or KITTI files")
    first = next((words for listed in lines.values() for _, words in listed), [])
    kitti = _Kitti(names) if len(first) > min(_KITTI_LAYOUTS) else None
    entries = []
    for file, listed in lines.items():
        rows = [(kitti or _label)(f"{file}:{number}", words) for number, words in listed]
        frame = re.search(r"\d{1,18}$", file.stem)
        name = os.path.abspath(file.with_suffix(""))
        entries.append(Entry(name, int(frame[0]) if frame else None, rows))
    rows = [row for entry in entries for row in entry.rows]
    scores = [score for _, score, _ in rows]
    if kitti:
        # The right and bottom edges are often the sums of two rounded numbers.
        pixels = 2 * rounding_of([corner for _, _, box in rows for corner in box], 0)
        return Output(
            "KITTI",
            entries,
            Tolerance(rounding_of(scores, 2), pixels),
            first_frame=None,
            lists_empty=False,
            may_clip=True,
            unknown_names=tuple(kitti.unknown),
        )
    printed = [
        float(word) for listed in lines.values() for _, words in listed for word in words[1:5]
    ]
    boxes = sum(len({tuple(box) for _, _, box in entry.rows}) for entry in entries)
    return Output(
        "label",
        entries,
        Tolerance(rounding_of(scores, 2), 1.5 * rounding_of(printed, 4)),
        relative=True,
        first_frame=None,
        lists_empty=False,
        may_clip=True,
        # Darknet's -save_labels writes no scores, and each box once.
        best_class_only=boxes == len(rows) and all(map(math.isnan, scores)),
    )


def text_files(path: Path) -> list[Path]:
    """Labelling programs keep the class names in classes.txt, and macOS adds hidden twins."""
    if not path.is_dir():
        return [path]
    return [
        file
        for file in sorted(path.rglob("*.[tT][xX][tT]"))
        if file.name != "classes.txt" and not file.name.startswith("._") and file.is_file()
    ]


def _lines(file: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(files.split_lines(files.read_text(file, MAX_BYTES)), 1):
        if words := line.split():
            yield number, words


def _numbers(words: Sequence[str]) -> list[float] | None:
    try:
        numbers = [float(word) for word in words]
    except ValueError:
        return None
    return numbers if all(abs(number) < _LARGEST for number in numbers) else None


def _bad_line(where: str, words: list[str]) -> YoloTrtError:
    return YoloTrtError(f"{where}: {' '.join(words)[:60]!r} is not a detection; {_FORMS}")


def _label(where: str, words: list[str]) -> Row:
    numbers = _numbers(words)
    if not (numbers and len(numbers) in (5, 6) and numbers[0] % 1 == 0 and abs(numbers[0]) < 2**31):
        raise _bad_line(where, words)
    score = numbers[5] if len(numbers) == 6 else NO_SCORE
    return int(numbers[0]), score, corners(*numbers[1:5])


class _Kitti:
    """Reads lines whose class name may hold spaces, or be a number itself."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._classes, self._numbers = len(names), class_numbers(names)
        for name, numbers in list(self._numbers.items()):
            self._numbers.setdefault(name.replace(" ", "_"), numbers)
        self.unknown: list[str] = []

    def __call__(self, where: str, words: list[str]) -> Row:
        readings = [
            (" ".join(words[:-count]), numbers[start:])
            for count, start in _KITTI_LAYOUTS.items()
            if len(words) > count and (numbers := _numbers(words[-count:]))
        ]
        if not readings:
            raise _bad_line(where, words)
        shortest = min(readings, key=lambda reading: len(reading[0]))
        name, values = next((each for each in readings if each[0] in self._numbers), shortest)
        if name not in self._numbers:
            self._numbers[name] = [self._classes + len(self.unknown)]
            self.unknown.append(name)
        if len(matching := self._numbers[name]) > 1:
            raise YoloTrtError(
                f"{where}: the model has {len(matching)} classes called {name[:80]!r}; give each"
                " class a name of its own"
            )
        # DeepStream writes -0.1 where its clustering or its tracker leaves no score.
        score = values[11] if len(values) > 11 and values[11] >= 0 else NO_SCORE
        return matching[0], score, values[:4]
