"""The Darknets that can be matched, and how they differ."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from yolotrt.errors import YoloTrtError


@dataclass(frozen=True)
class Variant:
    name: str
    fork: str
    """Whose reading of cfgs and weights it follows."""
    conf: float
    iou: float
    variance_epsilon: float
    deviation_epsilon: float
    """Batch norm divides by sqrt(variance + variance_epsilon) + deviation_epsilon."""
    resize: Literal["darknet", "opencv"] = "darknet"
    """Those that resize with OpenCV ignore `letter_box` and `nms_kind`."""
    whole_pixels: bool = False
    """Whether boxes are clipped to the picture and rounded, after NMS."""
    lacks: Collection[str] = ()
    """The layer kinds of its fork that it cannot run, and "grey" for one-channel input."""


_NOT_IN_HANK_AI = ("activation", "batchnorm", "reorg", "region", "Gaussian_yolo", "grey")
"""Its parser has dropped the first three, and `predict()` knows only `[yolo]` and colour."""

VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("pjreddie", "pjreddie", 0.5, 0.45, 0.0, 1e-6),
        Variant("pjreddie-gpu", "pjreddie", 0.5, 0.45, 1e-5, 0.0),
        Variant("alexeyab", "alexeyab", 0.25, 0.45, 1e-5, 0.0),
        Variant("hank-ai", "alexeyab", 0.25, 0.45, 1e-5, 0.0, "opencv", True, _NOT_IN_HANK_AI),
    )
}
OPENCV = Variant("opencv", "alexeyab", 0.5, 0.45, 1e-6, 0.0, "opencv")
"""OpenCV 4's importer, for `compat.dnn`. It is no choice of `--darknet`."""


def find_variant(name: str) -> Variant:
    if name == OPENCV.name:
        return OPENCV
    if name not in VARIANTS:
        raise YoloTrtError(f"unknown Darknet {name!r}; choose from {', '.join(VARIANTS)}")
    return VARIANTS[name]
