"""Matches the classes of a data set to those of a model, by name."""

from __future__ import annotations

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from yolotrt.errors import YoloTrtError

_Key = TypeVar("_Key")
_log = logging.getLogger("yolotrt")

# Darknet's coco.names has Pascal VOC's words for these classes of COCO.
_SYNONYMS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}


def _plain(name: str) -> str:
    name = re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", name).casefold())
    return _SYNONYMS.get(name, name)


def are_numbers(names: Sequence[str]) -> bool:
    """Whether these are the names of a model that was given none."""
    return all(name == str(number) for number, name in enumerate(names))


def match_names(
    categories: Mapping[_Key, str], names: Sequence[str], file: object
) -> dict[_Key, int]:
    """The model's class number for each category that has one.

    Case, spaces, hyphens and underscores count only where they tell two classes apart.
    """
    numbers = defaultdict(list)
    for number, name in enumerate(names):
        numbers[_plain(name)].append(number)
    matched = {}
    for key, name in categories.items():
        alike = numbers.get(_plain(name), [])
        choices = [number for number in alike if names[number] == name] or alike
        if len(choices) > 1:
            raise YoloTrtError(
                f"{file}: {name!r} could be the model's class {choices[0]} or {choices[1]};"
                " give --names a file in which each class has a name of its own"
            )
        if choices:
            matched[key] = choices[0]
    return matched


def report_unmatched(
    categories: Mapping[_Key, str],
    used: Collection[_Key],
    matched: Collection[_Key],
    names: Sequence[str],
    file: object,
) -> None:
    """Warn of labelled categories that the model lacks, and raise if it lacks them all."""
    lacking = [name for key, name in categories.items() if key in used and key not in matched]
    if lacking and len(lacking) == len(used):
        raise YoloTrtError(
            f"{file}: none of its labelled classes ({_some(lacking)}) is among the model's"
            f" ({_some(names)}); give --names a file that spells them the same way"
        )
    if lacking:
        _log.warning(
            "%s: labels left out, as the model has no such class: %s",
            file,
            _some(lacking),
        )


def _some(names: Iterable[str], shown: int = 8) -> str:
    listed = [repr(name[:40]) for name in names]
    more = f" and {len(listed) - shown} more" if len(listed) > shown else ""
    return ", ".join(listed[:shown]) + more
