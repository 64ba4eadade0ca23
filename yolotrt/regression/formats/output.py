"""A program's saved results in any format, and what the formats' readers share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from yolotrt.regression.golden import EXACT, Row, Tolerance

NO_SCORE = math.nan


class Entry(NamedTuple):
    """The results for one picture or frame."""

    name: str | int | None
    """The picture's path as the program was given it, a label file's stem, or a COCO image id."""
    frame: int | None
    rows: list[Row]


@dataclass(frozen=True)
class Output:
    """A program's results, and what their format leaves out of them."""

    source: str
    """The format's name."""
    entries: list[Entry]
    rounding: Tolerance = EXACT
    relative: bool = False
    """Whether corners, and their rounding, are fractions of the picture and not pixels."""
    lowest_conf: float = 0.0
    """The format leaves out scores below this."""
    first_frame: int | None = 0
    """The number of the first frame, or None if programs differ in that."""
    lists_empty: bool = True
    """Whether a picture without detections has an entry."""
    may_clip: bool = False
    """Whether its writers may cut boxes to the picture."""
    best_class_only: bool = False
    """Whether each box is there once, under its best class."""
    named_classes: frozenset[tuple[int, str]] = frozenset()
    """Each class number that came with a name, and that name."""
    unknown_names: tuple[str, ...] = ()
    """Class names that the model lacks. They are numbered on from its last class."""

    @cached_property
    def has_scores(self) -> bool:
        return any(not math.isnan(row[1]) for entry in self.entries for row in entry.rows)


def rounding_of(values: Sequence[float], fewest_decimals: int) -> float:
    """Half a unit of the last decimal, for formats whose writers differ in how many they print."""
    array = np.array(values, np.float64)
    array = array[np.isfinite(array)]
    if not array.size:
        return 0.0
    whole = (n for n in range(fewest_decimals, 6) if np.array_equal(array.round(n), array))
    return 0.5 * 10.0 ** -next(whole, 6)


def corners(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    """Of a box given by its centre and size."""
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def class_numbers(names: tuple[str, ...]) -> dict[str, list[int]]:
    """The classes that bear each name, for the formats that give names alone."""
    numbers: dict[str, list[int]] = {}
    for number, name in enumerate(names):
        numbers.setdefault(name.strip(), []).append(number)
    return numbers
