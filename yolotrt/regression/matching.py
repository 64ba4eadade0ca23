"""Pairs two sets of detections one to one, and explains the rows that have no partner."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from yolotrt.detections import Detections
from yolotrt.regression.golden import Tolerance
from yolotrt.text import printable
from yolotrt.vision.accuracy import box_iou
from yolotrt.vision.nms import overlap

Kind = Literal["missing", "extra", "drifted", "borderline"]
KINDS: tuple[Kind, ...] = ("missing", "extra", "drifted", "borderline")

_SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True)
class Selection:
    """How detections were chosen from the network's boxes."""

    conf: float
    iou: float
    nms_beta: float | None = None


@dataclass(frozen=True)
class Difference:
    kind: Kind
    """A `borderline` row is on one side only because it straddles a threshold. It is no failure."""
    expected: Detections | None
    found: Detections | None
    reason: str = ""

    def __str__(self) -> str:
        if self.expected and self.found:
            score, pixels = _distances(self.expected, 0, self.found, np.array([0]))
            in_score = "" if np.isnan(score[0]) else f"{score[0]:.2g} and "
            return (
                f"drifted: {_row(self.expected)} became {_values(self.found)}, off by"
                f" {in_score}{pixels[0]:.2f} px"
            )
        row = self.expected or self.found
        assert row is not None
        if self.kind != "borderline":
            return f"{self.kind}: {_row(row)}"
        return f"borderline: {_row(row)} is {'absent' if self.expected else 'new'}; {self.reason}"


@dataclass
class Match:
    matched: int = 0
    differences: list[Difference] = field(default_factory=list)
    score_error: float = math.nan
    """The largest over all pairs, drifted ones included, or NaN if no scores were compared."""
    pixel_error: float = 0.0

    def count(self, kind: Kind) -> int:
        return sum(difference.kind == kind for difference in self.differences)

    @property
    def passed(self) -> bool:
        return self.count("borderline") == len(self.differences)

    @property
    def summary(self) -> str:
        counts = [f"{self.count(kind):,} {kind}" for kind in KINDS if self.count(kind)]
        text = ", ".join([f"{self.matched:,} matched", *counts])
        if self.matched or self.count("drifted"):
            in_score = "" if math.isnan(self.score_error) else f"{self.score_error:.1e} in score, "
            text += f"; largest error {in_score}{self.pixel_error:.3f} px"
        return text


def match(
    expected: Detections,
    found: Detections,
    tolerance: Tolerance,
    selection: Selection,
    candidates: Callable[[], Detections] | None = None,
    *,
    scores_optional: bool = False,
) -> Match:
    """Compare `found` with `expected`.

    `candidates` gives the found side's boxes before NMS, down to a little under the threshold.
    With them, an absent row is excused only if it is among them. With `scores_optional`, a found
    row whose score is NaN is judged by its class and box alone.
    """
    sides = expected, found
    unpaired = np.ones(len(expected), bool), np.ones(len(found), bool)
    result = Match()

    def pair(row: int, other: int) -> None:
        unpaired[0][row] = unpaired[1][other] = False
        score, pixels = _distances(expected, row, found, np.array([other]))
        result.score_error = float(np.fmax(result.score_error, score[0]))
        result.pixel_error = max(result.pixel_error, float(pixels[0]))

    nearest = _Nearest(found, tolerance, scores_optional)
    for row in range(len(expected)):
        if (other := nearest(expected, row, unpaired[1])) is not None:
            pair(row, other)
            result.matched += 1

    excusable = unpaired[0].copy()
    if candidates and excusable.any():
        among = _Nearest(candidates(), tolerance)
        for row in np.flatnonzero(excusable).tolist():
            excusable[row] = among(expected, row) is not None
    reasons = _straddlers(sides, unpaired, excusable, tolerance, selection, bool(candidates))
    for side, row in reasons:
        unpaired[side][row] = False

    for row in np.flatnonzero(unpaired[0]).tolist():
        others = np.flatnonzero(unpaired[1] & (found.class_id == expected.class_id[row]))
        ious = box_iou(expected.xyxy[row, None], found.xyxy[others])[0]
        if ious.max(initial=0) >= _SAME_OBJECT_IOU:
            pair(row, other := int(others[ious.argmax()]))
            result.differences.append(Difference("drifted", expected[row], found[other]))
        else:
            result.differences.append(Difference("missing", expected[row], None))
    result.differences += [Difference("extra", None, row) for row in found[unpaired[1]]]
    for (side, row), reason in reasons.items():
        absent, new = (None, found[row]) if side else (expected[row], None)
        result.differences.append(Difference("borderline", absent, new, reason))
    return result


class _Nearest:
    """Finds the closest row within tolerance, looking only at those of about the right score.

    That keeps a picture with thousands of rows of one class quick.
    """

    def __init__(self, among: Detections, tolerance: Tolerance, unscored_too: bool = False) -> None:
        self.among, self.tolerance = among, tolerance
        self.order = np.argsort(among.confidence)
        self.scores = among.confidence[self.order].astype(np.float64)
        self.unscored = np.flatnonzero(np.isnan(among.confidence) & unscored_too)

    def __call__(
        self, side: Detections, row: int, free: NDArray[np.bool_] | None = None
    ) -> int | None:
        score = float(side.confidence[row])
        start = self.scores.searchsorted(score - self.tolerance.score, "left")
        others = self.order[start : self.scores.searchsorted(score + self.tolerance.score, "right")]
        others = np.concatenate([others, self.unscored])
        others = others[self.among.class_id[others] == side.class_id[row]]
        others = others if free is None else others[free[others]]
        _, pixels = _distances(side, row, self.among, others)
        close = pixels <= self.tolerance.pixels
        return int(others[close][pixels[close].argmin()]) if close.any() else None


def _straddlers(
    sides: tuple[Detections, Detections],
    unpaired: tuple[NDArray[np.bool_], NDArray[np.bool_]],
    excusable: NDArray[np.bool_],
    tolerance: Tolerance,
    selection: Selection,
    ties: bool,
) -> dict[tuple[int, int], str]:
    """The reason, by side and row, for each unpaired row that a tolerable error explains.

    Side 0 is the expected one, of which only `excusable` rows are considered. With `ties`, two
    overlapping boxes of equal score may have swapped places in NMS.
    """
    reasons: dict[tuple[int, int], str] = {}
    left = excusable, unpaired[1]
    rows = [(side, row) for side in (0, 1) for row in np.flatnonzero(left[side]).tolist()]
    for side, row in sorted(rows, key=lambda key: -sides[key[0]].confidence[key[1]]):
        own, other = sides[side], sides[1 - side]
        score, box = float(own.confidence[row]), own.xyxy[row]
        at_threshold = abs(score - selection.conf) <= tolerance.score
        if at_threshold and not _twin(own, row, other, unpaired[1 - side]):
            reasons[side, row] = f"its score straddles conf {selection.conf:g}"
            continue
        if selection.iou >= 1:
            continue
        # The other side's rows that could have suppressed this one there, unscored ones included.
        rivals = np.flatnonzero(
            (other.class_id == own.class_id[row])
            & ~(other.confidence < score - 2 * tolerance.score)
        )
        margin = _overlap_margin(box, tolerance.pixels)
        measures = overlaps(other[rivals], own[row], selection.nms_beta)[:, 0]
        near = measures > selection.iou - margin
        rivals, clearly = rivals[near], measures[near] > selection.iou + margin
        for rival, clear in zip(rivals.tolist(), clearly.tolist(), strict=True):
            tied = other.confidence[rival] <= score + 2 * tolerance.score
            if not clear:
                reasons[side, row] = f"its overlap straddles iou {selection.iou:g}"
            elif (1 - side, rival) in reasons:
                reasons[side, row] = "a borderline box suppresses it on the other side"
            elif ties and side == 0 and tied and left[1][rival]:
                reasons[0, row] = reasons[1, rival] = "it ties with a box that overlaps it"
    return reasons


def _twin(own: Detections, row: int, other: Detections, unpaired: NDArray[np.bool_]) -> bool:
    """Whether the other side has this object too, so that the row has drifted, not straddled."""
    same_class = np.flatnonzero(unpaired & (other.class_id == own.class_id[row]))
    return bool((box_iou(own.xyxy[row, None], other.xyxy[same_class]) > 0.9).any())


def _overlap_margin(box: NDArray[np.float32], pixels: float) -> float:
    """About how far an IoU with this box can move when corners move by `pixels`."""
    width, height = np.maximum(box[2:].astype(np.float64) - box[:2], 1.0)
    return float(min(2 * pixels * (1 / width + 1 / height), 0.1))


def nms_columns(found: Detections) -> NDArray[np.float32]:
    """The boxes in the form that `vision.nms` takes."""
    corners = (found.xyxy / np.array([found.width, found.height] * 2, np.float32)).T
    return np.vstack([corners, (corners[2:] - corners[:2]).prod(axis=0)])


@np.errstate(all="ignore")
def overlaps(first: Detections, second: Detections, beta: float | None) -> NDArray[np.float32]:
    """NMS's own measure for each row of `first` against each of `second`."""
    return overlap(nms_columns(first)[:, :, None], nms_columns(second)[:, None], beta)


def _distances(
    side: Detections, row: int, other: Detections, rows: NDArray[np.intp]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    scores = np.abs(other.confidence[rows].astype(np.float64) - side.confidence[row])
    return scores, np.abs(other.xyxy[rows].astype(np.float64) - side.xyxy[row]).max(axis=1)


def class_label(names: tuple[str, ...], number: int) -> str:
    """A class's name. Somebody else's pipeline may give a number that has none."""
    return printable(names[number]) if 0 <= number < len(names) else f"class {number}"


def _row(row: Detections) -> str:
    return f"{class_label(row.names, row.class_id[0])} {_values(row)}"


def _values(row: Detections) -> str:
    score = "no score" if np.isnan(row.confidence[0]) else f"{row.confidence[0]:.4f}"
    return "{} at ({:.1f}, {:.1f}, {:.1f}, {:.1f})".format(score, *row.xyxy[0])
