"""A calibration and its file. Every later release must go on reading format 1."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from yolotrt.darknet.layers import Convolutional
from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Scales
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, read_text, reading, writing

KIND, VERSION = "yolotrt calibration", 1
MAX_BYTES = 1 << 20

_REMEDY = "calibrate again with --calibration PICTURES"
_LARGEST_RANGE = 1e38
_MEANINGS = {
    "cfg_sha256": "another cfg",
    "weights_sha256": "other weights",
    "size": "another size",
    "darknet": "another Darknet",
}


class Verdict(NamedTuple):
    """What the gate measured. `budget` and `loss` are in points of AP50."""

    runtime: str
    budget: float
    loss: float
    calibrated_on: int
    held_out: int
    views: int
    labels: int


def identity(model: Model) -> dict[str, str]:
    """All that a model's ranges depend on, beside the pictures."""
    return {
        "cfg_sha256": model.cfg_sha256,
        "weights_sha256": model.weights_sha256,
        "size": f"{model.spec.width}x{model.spec.height}",
        "darknet": model.spec.darknet,
    }


@dataclass(frozen=True)
class Calibration:
    model: dict[str, str]
    scales: Scales
    gate: Verdict

    def __str__(self) -> str:
        gate, kept = self.gate, ", ".join(map(str, sorted(self.scales.kept)))
        return (
            f"INT8 lost {gate.loss:.2f} points of AP50 on {gate.runtime} (budget {gate.budget:g};"
            f" {gate.labels} model-labelled objects in {gate.views} views of {gate.held_out}"
            f" held-out pictures). Layers kept in FP16 for that: {kept or 'none'}"
        )

    def to_json(self) -> str:
        content = {
            "format": KIND,
            "version": VERSION,
            "model": self.model,
            "gate": self.gate._asdict(),
            "kept": sorted(self.scales.kept),
            "ranges": dict(sorted(self.scales.ranges.items())),
        }
        return json.dumps(content, indent=2) + "\n"

    def save(self, path: PathLike) -> None:
        with writing(path) as file:
            file.write(self.to_json().encode())

    @classmethod
    def read(cls, path: PathLike, model: Model) -> Calibration:
        return cls.parse(read_text(path, MAX_BYTES), path, model)

    @classmethod
    def parse(cls, text: str, name: object, model: Model) -> Calibration:
        """The calibration in a file's text, refused unless it is whole and is for `model`."""
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise YoloTrtError(f"{name}: is not a calibration ({error}); {_REMEDY}") from error

        def get(place: str, expected: str, fits: Callable[[Any], object]) -> Any:
            value = content
            for key in place.split("."):
                value = value.get(key) if isinstance(value, dict) else None
            if not fits(value):
                raise YoloTrtError(f"{name}: its {place} should be {expected}; {_REMEDY}")
            return value

        get("format", f'"{KIND}"', lambda value: value == KIND)
        if (version := get("version", "a whole number", _within(1, 1e9, int))) > VERSION:
            raise YoloTrtError(
                f"{name}: has format version {version}, and this yolotrt reads up to {VERSION};"
                f" upgrade it, or {_REMEDY}"
            )
        own = identity(model)
        for key, value in own.items():
            if (theirs := get(f"model.{key}", "a word", _is_word)) != value:
                raise YoloTrtError(
                    f"{name}: was made for {_MEANINGS[key]} ({key} {theirs[:16]}, not"
                    f" {value[:16]}); use the model that it was made for, or {_REMEDY}"
                )
        layers = model.network.layers
        ranges = {
            index: float(get(f"ranges.{index}", "a number from 0 up", _within(0, _LARGEST_RANGE)))
            for index in range(len(layers))
        }
        convolutions = [layer.index for layer in layers if isinstance(layer, Convolutional)]
        kept = get(
            "kept",
            "a list of the numbers of convolutions",
            lambda value: (
                isinstance(value, list) and all(type(i) is int and i in convolutions for i in value)
            ),
        )
        points = (
            get(f"gate.{key}", "from 0 to 100", _within(0, 100)) for key in ("budget", "loss")
        )
        counts = (
            get(f"gate.{key}", "a count", _within(0, 1e9, int)) for key in Verdict._fields[3:]
        )
        verdict = Verdict._make([get("gate.runtime", "a word", _is_word), *points, *counts])
        return cls(own, Scales(ranges, frozenset(kept)), verdict)


def _within(low: float, high: float, kind: type = float) -> Callable[[Any], bool]:
    return lambda value: type(value) in (int, kind) and low <= value <= high


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("[a-z0-9-]{1,64}", value))


def is_saved(given: Any) -> bool:
    """Whether `--calibration` names a calibration file, and not pictures."""
    if not (isinstance(given, str | os.PathLike) and os.path.isfile(given)):
        return False
    with reading(given) as file:
        is_object = re.match(rb'(\xef\xbb\xbf)?\s*{\s*"', file.read(256))
    return bool(is_object) or os.fspath(given).lower().endswith(".json")
