"""Checked reading of JSON that people may have edited."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from yolotrt.errors import YoloTrtError
from yolotrt.text import printable

MAX_BYTES = 256 << 20
_LARGEST_FLOAT32 = 3.4e38


@dataclass(frozen=True)
class Field:
    """A JSON value that knows its place in its file, for the error if it is of the wrong kind."""

    value: Any
    file: str
    remedy: str
    place: str = ""

    @classmethod
    def parse(cls, text: str, file: object, remedy: str) -> Field:
        try:
            return cls(json.loads(text), str(file), remedy)
        except (ValueError, RecursionError) as error:
            raise YoloTrtError(f"{file}: is not valid JSON ({error}); {remedy}") from error

    def wrong(self, expected: str) -> YoloTrtError:
        actual = "missing" if self.value is None else printable(repr(self.value)[:60])
        return YoloTrtError(
            f"{self.file}: {self.place.lstrip('.') or 'the content'} should be {expected},"
            f" but is {actual}; {self.remedy}"
        )

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> Field:
        if not isinstance(self.value, dict):
            raise self.wrong("an object")
        return Field(self.value.get(key), self.file, self.remedy, f"{self.place}.{key}")

    def items(self, count: int | None = None) -> list[Field]:
        if not isinstance(self.value, list) or count not in (None, len(self.value)):
            raise self.wrong(f"a list of {count}" if count else "a list")
        return [
            Field(item, self.file, self.remedy, f"{self.place}[{index}]")
            for index, item in enumerate(self.value)
        ]

    def text(self, pattern: str = ".*", expected: str = "text") -> str:
        if not isinstance(self.value, str) or not re.fullmatch(pattern, self.value, re.DOTALL):
            raise self.wrong(expected)
        return self.value

    def path(self) -> str:
        # The surrogates allowed are those that stand for a file name's undecodable bytes.
        return self.text("[^\0\ud800-\udc7f\udd00-\udfff]{1,4096}", "a path")

    def number(self, low: float = -_LARGEST_FLOAT32, high: float = _LARGEST_FLOAT32) -> float:
        if type(self.value) not in (int, float) or not low <= self.value <= high:
            raise self.wrong("a number" + (f" from {low} to {high}" if high < 1e38 else ""))
        return float(self.value)

    def integer(self, low: int, high: int) -> int:
        if not self.number(low, high).is_integer():
            raise self.wrong("a whole number")
        return int(self.value)
