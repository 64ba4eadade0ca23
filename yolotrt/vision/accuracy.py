"""Average precision, true and false positives and F1, as AlexeyAB's `detector map` has them."""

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
MAP_THRESH = 0.25
"""The score above which it counts true and false positives."""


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


@dataclass(frozen=True)
class Counts:
    """How the detections that score above `thresh` fare. A ratio of nothing to nothing is 0."""

    thresh: float
    tp: int
    fp: int
    fn: int
    precision: float
    recall: float
    f1: float
    average_iou: float
    """Over true and false positives, where a false one counts as 0."""


@dataclass(frozen=True, eq=False)
class Matches:
    """The detections of a whole set, best first, and how each fares against the labels."""

    rows: NDArray[np.void]
    objects: NDArray[np.intp]
    """The number of labels of each class."""

    def of_class(self, class_id: int) -> Matches:
        rows = self.rows[self.rows["class_id"] == class_id]
        return Matches(rows, self.objects * (np.arange(len(self.objects)) == class_id))

    def average_precision(self, points: int = 0) -> Ap50:
        """The area under each class's curve: exact, or else sampled at `points` recalls."""
        rows = self.rows[self.rows["ranked"]]
        return Ap50(
            np.array(
                [
                    _area(rows["best"][rows["class_id"] == class_id], objects, points)
                    for class_id, objects in enumerate(self.objects)
                ]
            )
        )

    def counts(self, thresh: float = MAP_THRESH) -> Counts:
        above = self.rows[self.rows["confidence"] > np.float32(thresh)]
        found, objects, tp = len(above), int(self.objects.sum()), int(above["first"].sum())
        return Counts(
            thresh,
            tp,
            fp=found - tp,
            fn=objects - tp,
            precision=tp / max(found, 1),
            recall=tp / max(objects, 1),
            f1=2 * tp / max(found + objects, 1),
            average_iou=float(above["iou"][above["first"]].sum()) / max(found, 1),
        )

    def best_counts(self, lowest: float = MAP_CONF) -> Counts | None:
        """The counts at the threshold that gives the highest F1, or None if F1 is always 0.

        `lowest` is the threshold that was detected with, below which nothing is known.
        """
        if not self.rows["first"].any():
            return None
        scores = np.append(self.rows["confidence"], np.float32(lowest))
        f1 = np.cumsum(self.rows["first"]) / (np.arange(1, len(scores)) + self.objects.sum())
        last = np.where(scores[:-1] > scores[1:], f1, -1).argmax()  # equal scores pass together
        return self.counts(_short_number(scores[last + 1], scores[last]))


_ROW = np.dtype(
    [
        ("class_id", np.int64),
        ("confidence", np.float32),
        ("iou", np.float64),
        ("best", bool),  # it has the highest score on its label, which is what AP goes by
        ("first", bool),  # it comes first on its label, which is what the counts go by
        ("ranked", bool),  # False if it lies on a difficult object, which AP passes over
    ]
)


def match_labels(
    found: Sequence[Detections],
    labels: Sequence[Detections],
    iou: float = 0.5,
    difficult: Sequence[Detections] = (),
) -> Matches:
    """Pair each picture's detections with its labels, whose confidences play no part.

    Args:
        found, labels: One `Detections` a picture. The counts are Darknet's to the last detection
            only if `found` is in its order, which `DarknetNms` gives.
        iou: The overlap above which a detection lies on a label.
        difficult: Pascal VOC's difficult objects, one `Detections` a picture, if there are any.

    Example:
        matches = match_labels(detector.batch(pictures, conf=0.005), labels)
        print(matches.average_precision().mean, matches.counts(0.25).f1)
    """
    if not any(map(len, labels)):
        raise YoloTrtError("there is no labelled object to score against; give other pictures")
    pictures = zip(found, labels, difficult or [one[:0] for one in labels], strict=True)
    rows = np.concatenate([_match(*picture, iou) for picture in pictures])
    classes = np.concatenate([one.class_id for one in labels])
    return Matches(
        rows[np.argsort(-rows["confidence"], kind="stable")],
        np.bincount(classes, minlength=len(labels[0].names)),
    )


def ap50(found: Sequence[Detections], labels: Sequence[Detections]) -> Ap50:
    """Score each picture's detections against its labels, at an IoU of 0.5."""
    return match_labels(found, labels).average_precision()


def _match(
    found: Detections, labels: Detections, difficult: Detections, iou: float
) -> NDArray[np.void]:
    """Unlike in COCO's metric, a detection whose closest label is taken gets no second choice."""
    rows = np.zeros(len(found), _ROW)
    rows["class_id"], rows["confidence"], rows["ranked"] = found.class_id, found.confidence, True
    rows["iou"], label = _closest(found, labels)
    close = np.flatnonzero(rows["iou"] > iou)
    by_score = close[np.argsort(-found.confidence[close], kind="stable")]
    for column, order in (("first", close), ("best", by_score)):
        rows[column][order[np.unique(label[order], return_index=True)[1]]] = True
    if len(difficult):
        rows["ranked"] = (rows["iou"] > iou) | (_closest(found, difficult)[0] <= iou)
    return rows


def _closest(found: Detections, labels: Detections) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Each detection's highest IoU with a label of its class, and which label that is."""
    overlap, label = np.zeros(len(found)), np.zeros(len(found), np.intp)
    for class_id in np.intersect1d(found.class_id, labels.class_id):
        rows, columns = (np.flatnonzero(side.class_id == class_id) for side in (found, labels))
        table = box_iou(found.xyxy[rows], labels.xyxy[columns])
        overlap[rows], label[rows] = table.max(axis=1), columns[table.argmax(axis=1)]
    return overlap, label


def _area(ranked_hits: NDArray[np.bool_], labels: int, points: int) -> float:
    """The area under one class's precision-recall curve, made monotonic."""
    if not labels:
        return np.nan
    hits = np.cumsum(ranked_hits)
    envelope = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    if not points:
        return float(envelope[ranked_hits].sum() / labels)
    reached = np.searchsorted(hits / labels, np.arange(points) / (points - 1))
    return float(np.append(envelope, 0)[reached].mean())


def _short_number(low: np.float32, high: np.float32) -> float:
    """A number from `low` to just under `high` that is near the middle and quick to type."""
    middle = (float(low) + float(high)) / 2
    for digits in range(2, 9):
        if low <= np.float32(number := round(middle, digits)) < high:
            return number
    return float(low)


def box_iou(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.float64]:
    """The IoU of every box of `first` (rows) with every box of `second` (columns), as corners."""
    a, b = first.astype(np.float64)[:, None], second.astype(np.float64)[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(axis=-1)
    union = (a[..., 2:] - a[..., :2]).prod(axis=-1) + (b[..., 2:] - b[..., :2]).prod(axis=-1)
    union -= shared
    iou: NDArray[np.float64] = np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
    return iou
