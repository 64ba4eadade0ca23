"""The precision in which a model is to run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from yolotrt.errors import YoloTrtError

PRECISIONS = ("fp32", "fp16", "int8")


@dataclass(frozen=True)
class Scales:
    """What calibration for INT8 found."""

    ranges: Mapping[int, float]
    """By layer, the magnitude of its output that becomes 127."""
    kept: frozenset[int] = frozenset()
    """The convolutions that stay in FP16."""


@dataclass(frozen=True)
class Precision:
    name: str = "fp32"
    scales: Scales | None = None

    def __post_init__(self) -> None:
        if self.name not in PRECISIONS:
            raise YoloTrtError(
                f"unknown precision {self.name!r}; choose from {', '.join(PRECISIONS)}"
            )
        if self.name == "int8" and self.scales is None:
            raise YoloTrtError("int8 needs pictures to calibrate on; give --calibration PICTURES")
        if self.name != "int8" and self.scales is not None:
            raise YoloTrtError(f"calibration is for int8, not {self.name}; give --precision int8")
