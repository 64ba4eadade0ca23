"""A calibration and its file. Every later release must go on reading format 1."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from yolotrt import checked_json
from yolotrt.darknet.layers import Convolutional
from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Scales
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, read_text, reading, writing
from yolotrt.overwrite import Kind

KIND, VERSION = "yolotrt calibration", 1
MAX_BYTES = 1 << 20
CALIBRATION = Kind.starting_with(
    "a calibration file", rb'.{0,3}\s*{\s*"format":\s*"yolotrt calibration"'
)

_REMEDY = "calibrate again with --calibration PICTURES"
_LARGEST_RANGE = 1e38
_MEANINGS = {
    "cfg_sha256": "another cfg",
    "weights_sha256": "other weights",
    "size": "another size",
    "darknet": "another Darknet",
}


_Word = Annotated[str, Meta(pattern=r"\A[a-z0-9-]{1,64}\Z")]
_Points = Annotated[float, Meta(ge=0, le=100)]
_Count = Annotated[int, Meta(ge=0, le=10**9)]


class Verdict(Struct, frozen=True):
    """What the gate measured. `budget` and `loss` are in points of AP50."""

    runtime: _Word
    budget: _Points
    loss: _Points
    calibrated_on: _Count
    held_out: _Count
    views: _Count
    labels: _Count


class _Header(Struct):
    format: Literal["yolotrt calibration"]
    version: Annotated[int, Meta(ge=1)]


class _File(_Header):
    model: dict[str, Any]
    gate: Verdict
    kept: list[_Count]
    ranges: dict[str, Any]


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
            "gate": structs.asdict(self.gate),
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
        value = checked_json.parse(text, name, _REMEDY)
        version = checked_json.convert(value, _Header, name, _REMEDY, strict=True).version
        if version > VERSION:
            raise YoloTrtError(
                f"{name}: has format version {version}, and this yolotrt reads up to {VERSION};"
                f" upgrade it, or {_REMEDY}"
            )
        content = checked_json.convert(value, _File, name, _REMEDY, strict=True)
        own, layers = identity(model), model.network.layers
        for key, ours in own.items():
            if (theirs := content.model.get(key)) != ours:
                shown = ascii(str(theirs)[:16]).strip("'")
                raise YoloTrtError(
                    f"{name}: was made for {_MEANINGS[key]} ({key} {shown}, not"
                    f" {ours[:16]}); use the model that it was made for, or {_REMEDY}"
                )
        ranges = {}
        for index in range(len(layers)):
            limit: Any = content.ranges.get(str(index))
            if type(limit) not in (int, float) or not 0 <= limit <= _LARGEST_RANGE:
                raise checked_json.wrong(name, f"ranges.{index}", "expected a magnitude", _REMEDY)
            ranges[index] = float(limit)
        convolutions = {layer.index for layer in layers if isinstance(layer, Convolutional)}
        if not convolutions.issuperset(content.kept):
            raise checked_json.wrong(name, "kept", "expected numbers of convolutions", _REMEDY)
        return cls(own, Scales(ranges, frozenset(content.kept)), content.gate)


def is_saved(given: Any) -> bool:
    """Whether `--calibration` names a calibration file, and not pictures."""
    if not (isinstance(given, str | os.PathLike) and os.path.isfile(given)):
        return False
    with reading(given) as file:
        is_object = re.match(rb'(\xef\xbb\xbf)?\s*{\s*"', file.read(256))
    return bool(is_object) or os.fspath(given).lower().endswith(".json")
