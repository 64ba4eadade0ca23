"""Reads JSON that people may have edited into msgspec types, with errors that name the place.

Example:
    class Picture(msgspec.Struct):
        path: FileName
        width: Annotated[int, msgspec.Meta(ge=1)]

    pictures = decode(text, list[Picture], "my.json", "restore the file")
"""

from __future__ import annotations

import json
import re
from typing import Annotated, Any, TypeVar

import msgspec

from yolotrt.errors import YoloTrtError
from yolotrt.text import printable

T = TypeVar("T")

Finite = Annotated[float, msgspec.Meta(ge=-3.4e38, le=3.4e38)]
"""A number that float32 can hold. A plain `float` would let NaN and infinity through."""

# The surrogates allowed are those that stand for a file name's undecodable bytes.
_FILE_NAME = re.compile("[^\0\ud800-\udc7f\udd00-\udfff]{1,4096}")


class FileName(str):
    """Text that can be opened as a path."""


def decode(text: str, kind: type[T], file: object, remedy: str) -> T:
    """`parse`, then `convert`."""
    return convert(parse(text, file, remedy), kind, file, remedy)


def parse(text: str, file: object, remedy: str) -> Any:
    """Plain values. msgspec's own parser would refuse a file name's escaped undecodable bytes."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise YoloTrtError(f"{file}: is not valid JSON ({error}); {remedy}") from error


def convert(value: Any, kind: type[T], file: object, remedy: str, *, strict: bool = False) -> T:
    """Check plain values against `kind`. Unless `strict`, 3.0 and "3" pass for the number 3."""
    try:
        return msgspec.convert(value, kind, strict=strict, dec_hook=_file_name)
    except msgspec.ValidationError as error:
        fault, _, place = str(error).partition(" - at `$")
        raise wrong(file, place.strip(".`"), fault[0].lower() + fault[1:], remedy) from error
    except UnicodeError as error:
        raise wrong(file, "", "a key or value is not Unicode text", remedy) from error


def wrong(file: object, place: str, fault: str, remedy: str) -> YoloTrtError:
    """The error for a value at `place`, such as `pictures[0].width`, for checks beyond its type."""
    where = f"{place}: " if place else ""
    return YoloTrtError(f"{file}: {where}{printable(fault[:200])}; {remedy}")


def _file_name(_: type, value: object) -> FileName:
    if not (isinstance(value, str) and _FILE_NAME.fullmatch(value)):
        raise ValueError(f"expected a path, got {value!r}")
    return FileName(value)
