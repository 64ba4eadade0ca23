"""The Darknets that can be matched, and how they differ."""

from __future__ import annotations

from dataclasses import dataclass

from yolotrt.errors import YoloTrtError


@dataclass(frozen=True)
class Variant:
    name: str
    fork: str
    conf: float
    iou: float
    variance_epsilon: float
    deviation_epsilon: float
    """Batch norm divides by sqrt(variance + variance_epsilon) + deviation_epsilon."""


VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("pjreddie", "pjreddie", 0.5, 0.45, 0.0, 1e-6),
        Variant("pjreddie-gpu", "pjreddie", 0.5, 0.45, 1e-5, 0.0),
        Variant("alexeyab", "alexeyab", 0.25, 0.45, 1e-5, 0.0),
    )
}


def find_variant(name: str) -> Variant:
    if name not in VARIANTS:
        raise YoloTrtError(f"unknown Darknet {name!r}; choose from {', '.join(VARIANTS)}")
    return VARIANTS[name]
