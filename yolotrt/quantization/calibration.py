"""A calibration and its file. Every later release must go on reading format 1."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from yolotrt.darknet.layers import Convolutional
from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Scales
from yolotrt.errors import YoloTrtError
from yolotrt.fields import Field
from yolotrt.files import PathLike, read_text, reading, writing

KIND, VERSION = "yolotrt calibration", 1
MAX_BYTES = 1 << 20

_REMEDY = "calibrate again with --calibration PICTURES"
_MOST = 10**9
_WORD = "[a-z0-9-]{1,64}"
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
        content = Field.parse(text, name, _REMEDY)
        content["format"].text(KIND, f'"{KIND}"')
        if (version := _integer(content["version"], 1, _MOST)) > VERSION:
            raise YoloTrtError(
                f"{name}: has format version {version}, and this yolotrt reads up to {VERSION};"
                f" upgrade it, or {_REMEDY}"
            )
        own = identity(model)
        for key, value in own.items():
            if (theirs := content["model"][key].text(_WORD, "a word")) != value:
                raise YoloTrtError(
                    f"{name}: was made for {_MEANINGS[key]} ({key} {theirs[:16]}, not"
                    f" {value[:16]}); use the model that it was made for, or {_REMEDY}"
                )
        layers, gate = model.network.layers, content["gate"]
        ranges = {
            i: content["ranges"][str(i)].number(0, _LARGEST_RANGE) for i in range(len(layers))
        }
        kept = frozenset(_integer(item, 0, len(layers) - 1) for item in content["kept"].items())
        if not all(isinstance(layers[index], Convolutional) for index in kept):
            raise content["kept"].wrong("a list of the numbers of convolutions")
        points = (gate[key].number(0, 100) for key in ("budget", "loss"))
        counts = (_integer(gate[key], 0, _MOST) for key in Verdict._fields[3:])
        verdict = Verdict._make([gate["runtime"].text(_WORD, "a word"), *points, *counts])
        return cls(own, Scales(ranges, kept), verdict)


def _integer(field: Field, low: int, high: int) -> int:
    """Unlike other programs' JSON, ours never spells one as 3.0."""
    if isinstance(field.value, float):
        raise field.wrong("a whole number")
    return field.integer(low, high)


def is_saved(given: Any) -> bool:
    """Whether `--calibration` names a calibration file, and not pictures."""
    if not (isinstance(given, str | os.PathLike) and os.path.isfile(given)):
        return False
    with reading(given) as file:
        is_object = re.match(rb'(\xef\xbb\xbf)?\s*{\s*"', file.read(256))
    return bool(is_object) or os.fspath(given).lower().endswith(".json")
