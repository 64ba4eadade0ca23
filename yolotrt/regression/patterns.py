"""Names the usual mistakes of a deployment from the way in which its detections differ.

Boxes are explained first, then classes, then the choice of rows. Each step is given the expected
detections with the mistakes found so far applied, so that one mistake does not hide another.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from yolotrt.detections import Detections
from yolotrt.regression.box_patterns import clipped, explain_boxes, is_inside
from yolotrt.regression.causes import Cause
from yolotrt.regression.golden import Tolerance
from yolotrt.regression.matching import Selection, class_label, match, overlaps
from yolotrt.vision.accuracy import box_iou

_MOST_PICTURES = 50
_MOST_ROWS = 1000
"""Of a picture's rows, the best are compared all with all."""
_SAME_BOX_IOU = 0.9
_MOSTLY = 0.8


@dataclass(frozen=True)
class Case:
    """One picture's detections on both sides."""

    expected: Detections
    found: Detections
    tolerance: Tolerance
    passed: bool
    may_clip: bool = False


@np.errstate(all="ignore")
def find_patterns(
    cases: Sequence[Case], selection: Selection, network: tuple[int, int]
) -> list[Cause]:
    """What the failing pictures have in common. The passing ones can refute a pattern."""
    cases = sorted(cases, key=lambda case: case.passed)[:_MOST_PICTURES]
    cases = [case for case in cases if np.isfinite(case.found.xyxy).all()]
    if all(case.passed for case in cases):
        return []
    cases, box_causes = _explain_boxes(cases, network)
    cases, class_causes = _explain_classes(cases)
    return [*box_causes, *class_causes, *_explain_choice(cases, selection)]


def _explain_boxes(cases: list[Case], network: tuple[int, int]) -> tuple[list[Case], list[Cause]]:
    explained = [
        (None, case.expected.xyxy)
        if case.passed
        else explain_boxes(case.expected, case.found, case.tolerance, network)
        for case in cases
    ]
    named = [cause for cause, _ in explained if cause]
    comparable = sum(bool(not case.passed and case.expected and case.found) for case in cases)
    if 2 * len(named) < comparable:
        named, explained = [], [(None, case.expected.xyxy) for case in cases]
    causes = [cause for cause, _ in Counter(named).most_common(1)]

    moved, cut, whole = [], 0, 0
    for case, (_, boxes) in zip(cases, explained, strict=True):
        expected, slack = (
            replace(case.expected, xyxy=boxes.astype(np.float32)),
            case.tolerance.pixels,
        )
        if not is_inside(case.found, slack):
            whole += 1
        elif not is_inside(expected, 2 * slack):
            outside = expected[np.abs(clipped(boxes, expected) - boxes).max(axis=1) > 2 * slack]
            gaps = np.abs(outside.clip().xyxy[:_MOST_ROWS, None] - case.found.xyxy[:_MOST_ROWS])
            if (gaps.max(axis=2) <= 2 * slack).any():
                cut, expected = cut + (not case.may_clip), expected.clip()
        moved.append(replace(case, expected=expected))
    if cut and not whole:
        causes.append(
            Cause("clipped", "the boxes are clipped to the picture, and Darknet's are not")
        )
    return moved, causes


def _explain_classes(cases: list[Case]) -> tuple[list[Case], list[Cause]]:
    names = max((case.found.names for case in cases), key=len)
    classes = len(cases[0].expected.names)
    # For each found row that has an expected box: its class, and that box's, the likeliest first.
    options = [option for case in cases for option in _class_options(case)]
    kept = sum(found in expected for found, expected in options)
    for offset in (1, -1):
        shifted = sum(
            any((found - each - offset) % max(classes, 2) == 0 for each in expected)
            for found, expected in options
        )
        if shifted > kept and shifted >= _MOSTLY * len(options):
            side = "high" if offset > 0 else "low"
            text = f"the classes are off by one: each number is 1 too {side}"
            cause = Cause("class-offset", text)
            break
    else:
        cause = Cause("classes", "")
    votes = Counter((expected[0], found) for found, expected in options)
    mapping = {expected: found for (expected, found), _ in reversed(votes.most_common())}
    changed = {expected: found for expected, found in mapping.items() if expected != found}
    if cause.name == "classes":
        agreeing = sum(votes[pair] for pair in changed.items())
        involved = sum(count for (expected, _), count in votes.items() if expected in changed)
        if kept == len(options) or not changed or agreeing < _MOSTLY * involved:
            return cases, []
        pairs = [
            f"{class_label(names, expected)} became {class_label(names, found)}"
            for expected, found in sorted(changed.items())[:3]
        ]
        text = f"the boxes are right and their classes are not ({', '.join(pairs)})"
        cause = Cause("classes", f"{text}: check the list of names, or COCO's category ids")

    def renumbered(expected: Detections) -> Detections:
        numbers = [mapping.get(number, number) for number in expected.class_id.tolist()]
        return replace(expected, class_id=np.array(numbers, np.int64))

    return [replace(case, expected=renumbered(case.expected)) for case in cases], [cause]


def _class_options(case: Case) -> Iterator[tuple[int, list[int]]]:
    expected, found = case.expected[:_MOST_ROWS], case.found[:_MOST_ROWS]
    for row, ious in enumerate(box_iou(found.xyxy, expected.xyxy)):
        if len(same := np.flatnonzero(ious > _SAME_BOX_IOU)):
            gaps = np.nan_to_num(np.abs(expected.confidence[same] - found.confidence[row]))
            order = gaps.argsort(kind="stable")
            close = same[order][gaps[order] <= gaps.min() + case.tolerance.score]
            yield int(found.class_id[row]), expected.class_id[close].tolist()


def _explain_choice(cases: list[Case], selection: Selection) -> Iterator[Cause]:
    """Patterns in which rows are missing, extra or scored otherwise."""
    # For each trait that a better box can give a row: how many such rows are missing, and kept.
    lost: Counter[str] = Counter()
    kept: Counter[str] = Counter()
    extra: Counter[str] = Counter()
    missing_scores, found_scores, score_gaps = [], [], []
    for case in cases:
        expected, found = case.expected[:_MOST_ROWS], case.found[:_MOST_ROWS]
        tolerance = Tolerance(case.tolerance.score, 2 * case.tolerance.pixels)
        result = match(expected, found, tolerance, selection, scores_optional=True)
        score_gaps += [0.0] * result.matched
        found_scores += found.confidence.tolist()
        for difference in result.differences:
            ours, theirs = difference.expected, difference.found
            if difference.kind == "missing" and ours:
                missing_scores.append(float(ours.confidence[0]))
                lost.update(_traits(ours, found, selection, tolerance))
            elif difference.kind == "extra" and theirs:
                extra.update(["all", *_traits(theirs, found, selection, tolerance)])
            elif ours and theirs:
                same_box = np.abs(ours.xyxy - theirs.xyxy).max() <= tolerance.pixels
                gap = abs(float(theirs.confidence[0] - ours.confidence[0]))
                score_gaps.append(gap if same_box else 0.0)
        for row in range(len(found)):
            others = found[np.arange(len(found)) < row]
            kept.update(_traits(found[row], others, selection, tolerance))

    def removed(trait: str) -> bool:
        """Whether rows with the trait are missing, and next to none are left."""
        return lost[trait] > 0 and kept[trait] <= (1 - _MOSTLY) * lost[trait]

    lowest = min(found_scores, default=np.nan)
    if (
        len(missing_scores) > 1
        and max(missing_scores) < lowest
        and max(lost.values(), default=0) < len(missing_scores)
    ):
        yield Cause(
            "threshold",
            f"every score under {lowest:.3g} is missing: run the pipeline at the golden file's"
            f" conf, {selection.conf:g}, or lower",
        )
    elif removed("under another class"):
        yield Cause(
            "nms-across-classes", "NMS runs across classes, and Darknet's within each class"
        )
    elif removed("second label"):
        text = "there is one label a box, and Darknet keeps every class above the threshold"
        also = "" if kept["under another class"] else " (NMS across classes would do the same)"
        yield Cause("one-label", text + also)
    elif selection.nms_beta is not None and removed("under its class by plain IoU"):
        text = "NMS uses plain IoU, and this cfg's nms_kind takes the boxes' distance off it"
        yield Cause("nms-kind", text)
    elif lost["near its class"] >= max(_MOSTLY * len(missing_scores), 2):
        yield Cause("nms-threshold", f"NMS removes more than at iou {selection.iou:g}")
    if extra["under its class by plain IoU"] >= max(_MOSTLY * extra["all"], 1):
        yield Cause(
            "nms-threshold", f"NMS is missing, or removes less than at iou {selection.iou:g}"
        )
    if score_gaps and np.median(score_gaps) > 0.01:
        text = "the boxes are right and the scores are not: Darknet's are objectness times class"
        yield Cause("scores", text)


def _traits(
    row: Detections, others: Detections, selection: Selection, tolerance: Tolerance
) -> Iterator[str]:
    """How a row lies to the boxes among `others` that score at least as well."""
    others = others[~(others.confidence < row.confidence[0] - tolerance.score)]
    same_box = np.abs(others.xyxy - row.xyxy).max(axis=1) <= tolerance.pixels
    own_class = others.class_id == row.class_id[0]
    ious = overlaps(others, row, None)[:, 0]
    if (same_box & ~own_class).any():
        yield "second label"
    elif (~own_class & (overlaps(others, row, selection.nms_beta)[:, 0] > selection.iou)).any():
        yield "under another class"
    if (~same_box & own_class & (ious > selection.iou)).any():
        yield "under its class by plain IoU"
    if (~same_box & own_class & (ious > 0.1)).any():
        yield "near its class"
