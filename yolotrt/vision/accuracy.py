"""Average precision at IoU 0.5, as `darknet detector map` of AlexeyAB's fork computes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError

MAP_CONF = 0.005
MAP_IOU = 0.45
"""The thresholds with which `detector map` detects."""


@dataclass(frozen=True, eq=False)
class Ap50:
    """Fractions from 0 to 1."""

    per_class: NDArray[np.float64]
    """By class number. NaN for a class with no labels."""

    @property
    def mean(self) -> float:
        """The mean over the classes that have labels."""
        return float(np.nanmean(self.per_class))

    @property
    def darknet(self) -> float:
        """The mean that Darknet prints, in which a class with no labels counts as 0."""
        return float(np.nansum(self.per_class) / len(self.per_class))


def ap50(found: Sequence[Detections], labels: Sequence[Detections]) -> Ap50:
    """Score each picture's detections against its labels, whose confidences play no part."""
    if not any(map(len, labels)):
        raise YoloTrtError("there is no labelled object to score against; give other pictures")
    hit = np.concatenate([_hits(*pair) for pair in zip(found, labels, strict=True)])
    class_id = np.concatenate([picture.class_id for picture in found])
    confidence = np.concatenate([picture.confidence for picture in found])
    order = np.lexsort((-confidence, class_id))
    classes = len(labels[0].names)
    ranked = np.split(hit[order], np.searchsorted(class_id[order], np.arange(1, classes)))
    counts = np.bincount(np.concatenate([one.class_id for one in labels]), minlength=classes)
    return Ap50(np.array([_area(*pair) for pair in zip(ranked, counts, strict=True)]))


def _hits(found: Detections, labels: Detections) -> NDArray[np.bool_]:
    """Which detections are the best-scoring one on their closest label.

    Unlike in COCO's metric, a detection whose closest label is taken gets no second choice.
    """
    hit = np.zeros(len(found), bool)
    for class_id in np.intersect1d(found.class_id, labels.class_id):
        rows = np.flatnonzero(found.class_id == class_id)
        rows = rows[np.argsort(-found.confidence[rows], kind="stable")]
        overlap = box_iou(found.xyxy[rows], labels.xyxy[labels.class_id == class_id])
        close = overlap.max(axis=1) > 0.5
        _, first = np.unique(overlap.argmax(axis=1)[close], return_index=True)
        hit[rows[close][first]] = True
    return hit


def _area(ranked_hits: NDArray[np.bool_], labels: int) -> float:
    """The area under one class's precision-recall curve, made monotonic."""
    if not labels:
        return np.nan
    precision = np.cumsum(ranked_hits) / np.arange(1, len(ranked_hits) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[ranked_hits].sum() / labels)


def box_iou(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.float64]:
    """The IoU of every box of `first` (rows) with every box of `second` (columns), as corners."""
    a, b = first.astype(np.float64)[:, None], second.astype(np.float64)[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(axis=-1)
    union = (a[..., 2:] - a[..., :2]).prod(axis=-1) + (b[..., 2:] - b[..., :2]).prod(axis=-1)
    union -= shared
    iou: NDArray[np.float64] = np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
    return iou
