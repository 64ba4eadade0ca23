"""Names the usual mistakes of a deployment from the way in which its detections differ.

Boxes are explained first, then classes, then the choice of rows. Each step is given the expected
detections with the mistakes found so far applied, so that one mistake does not hide another.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from yolotrt.detections import Detections
from yolotrt.regression.box_patterns import explain_boxes, is_inside
from yolotrt.regression.causes import Cause
from yolotrt.regression.golden import Tolerance
from yolotrt.regression.matching import Selection, class_label, match, overlaps
from yolotrt.vision.accuracy import box_iou

_MOST_PICTURES = 50
_MOST_ROWS = 1000
"""Of a picture's rows, the best are compared all with all."""
_SAME_BOX_IOU = 0.9
_MOSTLY = 0.8
_BEYOND_CHANCE = 4
"""The fewest rows that show a pattern where the network itself computed something else. A row or
two then come, go or change class by chance."""
_RIVALRY = np.dtype(
    [(name, "f4") for name in ("score", "second_label", "other_class_overlap", "own_class_iou")]
)
"""How a row lies to the found boxes that score at least as well: 1 if one of them is its own box
under another class, and its largest overlaps with the other boxes."""

_Option = tuple[int, list[int]]
"""A found row's class, and the classes that its box was expected with, the best first."""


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
    cases = [
        replace(case, expected=case.expected[:_MOST_ROWS], found=case.found[:_MOST_ROWS])
        for case in cases
        if np.isfinite(case.found.xyxy).all()
    ]
    if all(case.passed for case in cases):
        return []
    cases, box_causes = _explain_boxes(cases, network)
    fewest = 1 if _rows_agree(cases) else _BEYOND_CHANCE
    cases, class_causes = _explain_classes(cases, fewest)
    return [*box_causes, *class_causes, *_explain_choice(cases, selection, fewest)]


def _rows_agree(cases: list[Case]) -> bool:
    """Whether most rows of the side with fewer have their box and score on the other side."""
    agree = []
    for case in cases:
        fewer, more = sorted((case.expected, case.found), key=len)
        pixels = np.abs(fewer.xyxy[:, None] - more.xyxy).max(axis=2)
        scores = np.nan_to_num(np.abs(fewer.confidence[:, None] - more.confidence))
        same = (pixels <= 2 * case.tolerance.pixels) & (scores <= case.tolerance.score)
        agree += same.any(axis=1).tolist()
    return sum(agree) >= _MOSTLY * len(agree)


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

    moved = [
        replace(case, expected=replace(case.expected, xyxy=boxes.astype(np.float32)))
        for case, (_, boxes) in zip(cases, explained, strict=True)
    ]
    if not all(is_inside(case.found, case.tolerance.pixels) for case in moved):
        return moved, causes
    whole = [replace(case, found=_unclipped(case)) for case in moved]
    if not all(case.may_clip or is_inside(case.found, 2 * case.tolerance.pixels) for case in whole):
        text = "the boxes are clipped to the picture, and Darknet's are not"
        causes.append(Cause("clipped", text))
    return whole, causes


def _unclipped(case: Case) -> Detections:
    """Each found box as the expected one that it was cut from, since clipping changes overlaps."""
    expected, found = case.expected, case.found[:]
    gaps = np.abs(expected.clip().xyxy - found.xyxy[:, None]).max(axis=2)
    unlike = np.nan_to_num(np.abs(expected.confidence - found.confidence[:, None]))
    unlike += (expected.class_id != found.class_id[:, None]) * np.float32(1e-3)
    unlike[gaps > 2 * case.tolerance.pixels] = np.inf
    for row in np.flatnonzero(np.isfinite(unlike).any(axis=1)):
        found.xyxy[row] = expected.xyxy[unlike[row].argmin()]
    return found


def _explain_classes(cases: list[Case], fewest: int) -> tuple[list[Case], list[Cause]]:
    options = [option for case in cases for option in _class_options(case)]
    if all(found in expected for found, expected in options):
        return cases, []
    names = max((case.found.names for case in cases), key=len)
    classes = len(cases[0].expected.names)
    explained = _offset(options, classes) or _renaming(options, names, fewest)
    if not explained:
        return cases, []
    cause, mapping = explained

    def renumbered(expected: Detections) -> Detections:
        numbers = [mapping.get(number, number) for number in expected.class_id.tolist()]
        return replace(expected, class_id=np.array(numbers, np.int64))

    return [replace(case, expected=renumbered(case.expected)) for case in cases], [cause]


def _offset(options: list[_Option], classes: int) -> tuple[Cause, dict[int, int]] | None:
    kept = sum(found in expected for found, expected in options)
    for step, side in ((1, "high"), (-1, "low")):
        mapping = {number: number + step for number in range(classes)}
        # The class that falls off the list's end may wrap round, or become any unknown one.
        edge = classes - 1 if step > 0 else 0
        others = range(1, classes) if step > 0 else range(classes - 1)
        ends = Counter(found for found, each in options if edge in each and found not in others)
        mapping[edge] = max(ends, key=ends.__getitem__, default=edge + step)
        fitting = sum(found in map(mapping.get, expected) for found, expected in options)
        if fitting >= _MOSTLY * len(options) and fitting > kept:
            text = f"the classes are off by one: each number is 1 too {side}"
            return Cause("class-offset", text), mapping
    return None


def _renaming(
    options: list[_Option], names: tuple[str, ...], fewest: int
) -> tuple[Cause, dict[int, int]] | None:
    """Some classes that become others wherever they occur."""
    votes = Counter((found if found in each else each[0], found) for found, each in options)
    likeliest = {expected: found for (expected, found), _ in reversed(votes.most_common())}
    mapping = {old: new for old, new in sorted(likeliest.items()) if old != new}
    involved = sum(count for (expected, _), count in votes.items() if expected in mapping)
    if sum(votes[pair] for pair in mapping.items()) < max(_MOSTLY * involved, fewest):
        return None
    pairs = [f"{class_label(names, a)} became {class_label(names, b)}" for a, b in mapping.items()]
    text = f"the boxes are right and their classes are not ({', '.join(pairs[:3])})"
    return Cause("classes", f"{text}: check the list of names, or COCO's category ids"), mapping


def _class_options(case: Case) -> Iterator[_Option]:
    expected, found = case.expected, case.found
    for row, ious in enumerate(box_iou(found.xyxy, expected.xyxy)):
        if len(same := np.flatnonzero(ious > _SAME_BOX_IOU)):
            gaps = np.nan_to_num(np.abs(expected.confidence[same] - found.confidence[row]))
            if (close := gaps <= case.tolerance.score).any():
                same = same[close]
            yield int(found.class_id[row]), expected.class_id[same].tolist()


def _explain_choice(cases: list[Case], selection: Selection, fewest: int) -> Iterator[Cause]:
    """Patterns in which at least `fewest` rows are missing or extra, or are scored otherwise."""
    tables: dict[str, list[NDArray[np.void]]] = {"missing": [], "extra": [], "found": []}
    score_gaps: list[float] = []
    kept_scores: list[float] = []
    for case in cases:
        expected, found = case.expected, case.found
        tolerance = Tolerance(case.tolerance.score, 2 * case.tolerance.pixels)
        result = match(expected, found, tolerance, selection, scores_optional=True)
        tables["found"].append(_rivalry(found, found, selection, tolerance))
        score_gaps += [0.0] * result.matched
        # The expected scores count too, since the found rows may have none.
        absent = [
            d.expected.confidence[0] for d in result.differences if d.expected and not d.found
        ]
        kept_scores += [*np.setdiff1d(expected.confidence, absent), *found.confidence]
        for difference in result.differences:
            ours, theirs = difference.expected, difference.found
            if ours and theirs:
                same_box = np.abs(ours.xyxy - theirs.xyxy).max() <= tolerance.pixels
                score_gaps.append(abs(float(theirs.confidence[0] - ours.confidence[0])) * same_box)
            elif difference.kind in tables and (row := ours or theirs):
                tables[difference.kind].append(_rivalry(row, found, selection, tolerance))
    missing, extra, found_rows = (
        np.concatenate([np.empty(0, _RIVALRY), *table]) for table in tables.values()
    )
    repeats = any(len(np.unique(c.expected.xyxy, axis=0)) < len(c.expected) for c in cases)
    lowest = min(filter(np.isfinite, kept_scores), default=0.0)
    if cause := _why_missing(missing, found_rows, lowest, selection, repeats, fewest):
        yield cause
    if len(extra) >= fewest and (extra["own_class_iou"] > selection.iou).mean() >= _MOSTLY:
        yield Cause(
            "nms-threshold", f"NMS is absent, or removes less than at iou {selection.iou:g}"
        )
    if score_gaps and np.median(score_gaps) > 0.01:
        text = "the boxes are right and the scores are not: Darknet's are objectness times class"
        yield Cause("scores", text)


def _why_missing(
    missing: NDArray[np.void],
    found: NDArray[np.void],
    lowest: float,
    selection: Selection,
    has_second_labels: bool,
    fewest: int,
) -> Cause | None:
    """`missing` and `found` are `_RIVALRY` tables. `lowest` is the least score that was kept."""
    if len(missing) < fewest or not len(found):
        return None

    def removed(trait: str, above: float) -> bool:
        """Whether rows with the trait are missing, and next to none are left."""
        lost, left = ((rows[trait] > above).sum() for rows in (missing, found))
        return bool(lost >= fewest and left <= (1 - _MOSTLY) * lost)

    iou = selection.iou
    has_rival = (missing["second_label"] > 0) | (missing["other_class_overlap"] > iou)
    if len(missing) > 1 and missing["score"].max() < lowest and not has_rival.all():
        text = f"every score under {lowest:.3g} is missing: run the pipeline at conf"
        return Cause("threshold", f"{text} {selection.conf:g}, or lower")
    overlapped = missing["own_class_iou"]
    plain = removed("own_class_iou", iou) and (overlapped > iou).mean() >= _MOSTLY
    if plain and selection.nms_beta is not None:
        text = "NMS uses plain IoU, and this cfg's nms_kind takes the boxes' distance off it"
        return Cause("nms-kind", text)
    most_left = found["own_class_iou"].max(initial=0.1)
    if len(missing) > 1 and (overlapped > most_left).mean() >= _MOSTLY:
        return Cause("nms-threshold", f"NMS removes more than at iou {iou:g}")
    if removed("other_class_overlap", iou):
        return Cause("nms-across-classes", "NMS runs across classes, and Darknet's within each")
    if has_second_labels and removed("second_label", 0):
        text = "there is one label a box, and Darknet keeps every class above the threshold"
        ruled_out = (found["other_class_overlap"] > iou).any()
        return Cause("one-label", text if ruled_out else f"{text} (or NMS runs across classes)")
    return None


def _rivalry(
    rows: Detections, found: Detections, selection: Selection, tolerance: Tolerance
) -> NDArray[np.void]:
    """A `_RIVALRY` for each of `rows`."""
    better = ~(found.confidence <= rows.confidence[:, None] - tolerance.score)
    same_box = np.abs(found.xyxy - rows.xyxy[:, None]).max(axis=2) <= tolerance.pixels
    own_class = found.class_id == rows.class_id[:, None]

    def most(among: NDArray[np.bool_], beta: float | None) -> NDArray[np.float32]:
        measures = np.nan_to_num(overlaps(rows, found, beta))
        return np.asarray(measures.max(axis=1, where=better & ~same_box & among, initial=0))

    table = np.zeros(len(rows), _RIVALRY)
    table["score"] = rows.confidence
    table["second_label"] = is_second = (better & same_box & ~own_class).any(axis=1)
    # A second label would be gone with either mistake, so it is no sign of NMS across classes.
    table["other_class_overlap"] = most(~own_class, selection.nms_beta) * ~is_second
    table["own_class_iou"] = most(own_class, None)
    return table
