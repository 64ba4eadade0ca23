"""The scores of one evaluation."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from yolotrt.text import counted, printable
from yolotrt.vision.accuracy import Counts

_TABLE = "{:>5}  {:>5}  {:>12}  {:>7}  {:>5}  {:>5}  {:>5}  {:>5}  {:>7}  {:<9}  {}"
_HEADINGS = (
    *("AP", "AP50", "Darknet AP50", "objects", "TP", "FP", "FN", "F1"),
    *("best F1", "threshold", "class"),
)


@dataclass(frozen=True)
class ClassScore:
    class_id: int
    name: str
    objects: int
    ap: float
    ap50: float
    darknet_ap50: float
    precision: tuple[float, ...] = field(repr=False)
    """At IoU 0.5, for the recalls 0, 0.01, ... 1."""
    counts: Counts
    best: Counts | None
    """At the threshold that gives this class its highest F1. None if it is never found."""


@dataclass(frozen=True)
class Evaluation:
    """Scores from 0 to 1. Those with no `darknet` in their name are COCO's."""

    detector: str
    labels: str
    model_labelled: bool
    """Whether the labels are a model's detections, so that the scores show only agreement."""
    pictures: int
    objects: int
    conf: float
    iou: float
    ap: float
    """The mAP, over the IoUs 0.5 to 0.95."""
    ap50: float
    ap75: float
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    """None where no object has that size."""
    darknet_ap50: float
    """As `detector map` prints it: over all of the model's classes, with or without labels."""
    darknet_ap50_labelled: float
    counts: Counts
    """True and false positives, precision, recall and F1, as `detector map` counts them."""
    best: Counts | None
    """The same at the threshold that gives the highest F1. None if nothing is ever found."""
    classes: tuple[ClassScore, ...] = field(repr=False)
    """Those that have labels."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def scope(self) -> str:
        """One line on what was scored."""
        counts = f"{counted(self.pictures, 'picture')}, {counted(self.objects, 'object')}"
        return printable(f"{counts} ({self.labels})")

    def __str__(self) -> str:
        lines = [self.scope, "", _TABLE.format(*_HEADINGS)]
        for one in self.classes:
            counts, best = one.counts, one.best
            scores = map(_points, (one.ap, one.ap50, one.darknet_ap50))
            counted_here = one.objects, counts.tp, counts.fp, counts.fn, _points(counts.f1)
            at_best = (_points(best.f1), best.thresh) if best else ("-", "-")
            lines.append(_TABLE.format(*scores, *counted_here, *at_best, printable(one.name)))
        lines += [
            "",
            f"COCO     mAP {_points(self.ap)}, AP50 {_points(self.ap50)},"
            f" AP75 {_points(self.ap75)}; small {_points(self.ap_small)},"
            f" medium {_points(self.ap_medium)}, large {_points(self.ap_large)}",
            f"Darknet  AP50 {self.darknet_ap50_labelled * 100:.2f}",
        ]
        if self.darknet_ap50 < self.darknet_ap50_labelled - 1e-12:
            lines[-1] += (
                f"; {self.darknet_ap50 * 100:.2f} in `detector map`, where a class with no labels"
                " counts as 0"
            )
        lines.append(f"Counted  {_counts_line(self.counts)}")
        if self.best:
            lines.append(f"Best F1  {_counts_line(self.best)}")
        return "\n".join(lines)


def _counts_line(counts: Counts) -> str:
    return (
        f"threshold {counts.thresh}: precision {_points(counts.precision)}, recall"
        f" {_points(counts.recall)}, F1 {_points(counts.f1)}; TP {counts.tp}, FP {counts.fp},"
        f" FN {counts.fn}"
    )


def _points(score: float | None) -> str:
    return "-" if score is None else f"{score * 100:.1f}"
