"""Compares one picture's result with the golden file's, as far as the result's format allows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from yolotrt.darknet.formats.datasets import HIDDEN
from yolotrt.detections import Detections
from yolotrt.regression.box_patterns import is_inside
from yolotrt.regression.deployments.base import Deployment, NoResult, Result
from yolotrt.regression.golden import IMPORTED, GoldenPicture, Tolerance
from yolotrt.regression.matching import Selection, match
from yolotrt.regression.patterns import Case
from yolotrt.regression.verdict import SCORES, Check

_LOWEST_CANDIDATE = 0.005
"""Below this, a network has too many boxes to be worth listing."""


@dataclass(frozen=True)
class Judgement:
    check: Check
    case: Case | None = None
    unchecked: tuple[str, ...] = ()


def judge_all(
    deployment: Deployment, picture: GoldenPicture, tolerance: Tolerance, selection: Selection
) -> list[Judgement]:
    """One for each result that the deployment has for the picture. `tolerance` is the user's."""
    golden, name = deployment.golden, _short(picture.path)
    tolerance += golden.rounding
    judgements = []
    try:
        for result in deployment.results(picture):
            if golden.source in IMPORTED:
                result = replace(result, found=_shown(result.found, golden.names))
            judgements.append(judge(picture.detections, result, tolerance, selection, name))
    except NoResult as lack:
        return [Judgement(Check(name, problem=str(lack), problem_kind=lack.kind))]
    return judgements


def judge(
    expected: Detections,
    result: Result,
    tolerance: Tolerance,
    selection: Selection,
    name: str = "",
) -> Judgement:
    """Leave out of `expected` what the result's format cannot hold, and match the rest."""
    found, output, unchecked = result.found, result.output, []
    tolerance += result.rounding
    found = replace(found, names=(*expected.names, *found.names[len(expected.names) :]))
    if result.lowest_conf > selection.conf:
        selection = replace(selection, conf=result.lowest_conf)
        expected = expected[expected.confidence > np.float32(result.lowest_conf)]
        unchecked.append(f"detections under {result.lowest_conf:g}")
    # Rounding may have brought a score down to the threshold.
    found = found[~(found.confidence <= np.float32(selection.conf - result.rounding.score))]
    if output and output.source in IMPORTED and len(shown := _shown(expected)) < len(expected):
        expected, found = shown, _shown(found)
        unchecked.append(f"classes named {HIDDEN}")
    if output and np.isnan(found.confidence).any():
        unchecked.append("the scores that are absent" if output.has_scores else SCORES)
    if output and output.best_class_only:
        best = _best_classes(expected, found, tolerance)
        unchecked += ["a box's classes after its best"] * (len(best) < len(expected))
        expected = best
    compared, may_clip = expected, bool(output and output.may_clip)
    if (
        may_clip
        and is_inside(found, tolerance.pixels)
        and not is_inside(expected, tolerance.pixels)
    ):
        compared = expected.clip()
        unchecked.append("the parts of boxes outside the picture")

    # An absent row is looked for among the boxes before NMS, down to a little under the threshold.
    conf = selection.conf
    lower = max(conf - 2 * tolerance.score, min(conf / 2, _LOWEST_CANDIDATE))
    candidates = result.candidates and partial(result.candidates, lower)
    matched = match(compared, found, tolerance, selection, candidates, scores_optional=bool(output))
    case = Case(expected, found, tolerance, matched.passed, may_clip)
    return Judgement(Check(name, matched, notes=result.notes), case, tuple(unchecked))


def _short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _shown(found: Detections, names: tuple[str, ...] | None = None) -> Detections:
    """Without the classes that Darknet leaves out of what it writes."""
    hidden = [i for i, name in enumerate(names or found.names) if name.startswith(HIDDEN)]
    return found[~np.isin(found.class_id, hidden)]


def _best_classes(expected: Detections, found: Detections, tolerance: Tolerance) -> Detections:
    """Each box under its best class. Of classes that tie, that is the one which was found."""
    boxes: dict[bytes, list[int]] = {}
    for row, box in enumerate(expected.xyxy):
        boxes.setdefault(box.tobytes(), []).append(row)
    expected_boxes, found_boxes, chosen = expected.clip().xyxy, found.clip().xyxy, []
    for best, *others in boxes.values():
        same_box = np.abs(found_boxes - expected_boxes[best]).max(axis=1) <= tolerance.pixels
        found_classes = found.class_id[same_box]
        lowest_tie = expected.confidence[best] - 2 * tolerance.score
        tied = (row for row in others if expected.confidence[row] >= lowest_tie)
        chosen.append(next((row for row in tied if expected.class_id[row] in found_classes), best))
    return expected[np.array(sorted(chosen), np.intp)]
