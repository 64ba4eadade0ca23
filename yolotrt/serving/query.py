"""The options in a request's query string."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl

from yolotrt.detector import Detector, class_numbers
from yolotrt.errors import YoloTrtError
from yolotrt.pipeline import Thresholds

PARAMETERS = ("conf", "iou", "classes")

_MAX_NAME = 1000


class Query(NamedTuple):
    thresholds: Thresholds
    classes: list[int] | None


def parse_query(detector: Detector, served: Sequence[int] | None, text: bytes) -> Query:
    """`served` are the only classes that the detector reports, if it was given any."""
    given: dict[str, list[str]] = {}
    for name, value in parse_qsl(text.decode("utf-8", "replace"), keep_blank_values=True):
        if name not in PARAMETERS:
            raise YoloTrtError(f"{name!r} is not a parameter; choose from {', '.join(PARAMETERS)}")
        given.setdefault(name, []).append(value)
    conf, iou = (_number(name, given[name]) if name in given else None for name in ("conf", "iou"))
    classes = None
    if "classes" in given:
        names = [name.strip() for name in ",".join(given["classes"]).split(",") if name.strip()]
        if not names or max(map(len, names)) > _MAX_NAME:
            raise YoloTrtError("classes must be names or numbers, with commas between")
        classes = class_numbers(dict.fromkeys(names), detector.names)
        if served is not None and not set(classes) <= set(served):
            offered = ", ".join(detector.names[number] for number in served)
            raise YoloTrtError(f"this server was started with --classes; choose from {offered}")
    return Query(detector.thresholds(conf, iou), classes)


def _number(name: str, values: list[str]) -> float:
    if len(values) > 1:
        raise YoloTrtError(f"{name} is given {len(values)} times; give it once")
    try:
        return float(values[0])
    except ValueError:
        raise YoloTrtError(f"{name} is {values[0]!r}; give a number from 0 to 1") from None
