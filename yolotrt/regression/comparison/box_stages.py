"""The last two stages of a comparison: the decoded boxes, and those that NMS keeps."""

from __future__ import annotations

from dataclasses import replace

from yolotrt.detections import Detections
from yolotrt.regression.causes import Cause
from yolotrt.regression.comparison.sides import Outcome, Side
from yolotrt.regression.comparison.stage import Stage, not_given
from yolotrt.regression.deployments.base import Result
from yolotrt.regression.golden import Tolerance, rounding_in
from yolotrt.regression.judging import judge
from yolotrt.regression.matching import Selection, match
from yolotrt.regression.patterns import find_patterns

_AFTER_HEADS = Cause(
    "decoding", "yolotrt gets other detections from these heads: check your decoding and NMS"
)
_ANYWHERE = Cause("earlier", "it may arise in any stage that was not given; save the heads too")


def box_stages(
    sides: tuple[Side, Side],
    outcomes: tuple[Outcome, Outcome],
    selection: Selection,
    earlier: list[Stage],
) -> list[Stage]:
    """`earlier` are the stages before these, whose differences need no second cause."""
    (ours, theirs), stages = outcomes, list(earlier)
    tolerance = Tolerance() + rounding_in(sides[0].model.spec)

    def compared(
        name: str, pair: list[Detections | None], selection: Selection, cause: Cause
    ) -> Stage:
        (first, second), candidates = pair, theirs.candidates
        if first is None or second is None or candidates is None:
            return not_given(name)
        before_nms = (lambda: candidates) if name == "NMS" else None
        result = match(first, second, tolerance, selection, before_nms)
        if not all(name in side.gives for side in sides):
            effect = f"with yolotrt computing the rest: {result.summary}"
            return not_given(name, "" if result.passed else effect)
        arises = not result.passed and not any(stage.differs for stage in stages)
        return Stage(name, result.summary, not result.passed, [cause] if arises else [])

    before = [ours.candidates, theirs.candidates]
    stages.append(compared("boxes", before, replace(selection, iou=1.0), _decoding(sides)))
    if saved := sides[1].saved or sides[0].saved:
        own = 1 if sides[1].saved else 0
        peer = sides[1 - own]
        expected = peer.saved.found if peer.saved else outcomes[1 - own].detections
        if expected is None or "NMS" not in peer.gives:
            return [stages[-1], not_given("NMS")]
        return [stages[-1], _saved(expected, saved, sides[own], outcomes[own], selection, stages)]
    after = [ours.detections, theirs.detections]
    return [stages[-1], compared("NMS", after, selection, _suppression(sides))]


def _saved(
    expected: Detections,
    saved: Result,
    side: Side,
    outcome: Outcome,
    selection: Selection,
    earlier: list[Stage],
) -> Stage:
    """A user's final boxes depart where they are not what the user's own arrays lead to."""
    spec = side.model.spec
    tolerance = Tolerance() + rounding_in(spec)
    judged = judge(expected, saved, tolerance, selection)
    measure = judged.check.summary
    if judged.unchecked:
        measure += f"; not checked: {', '.join(judged.unchecked)}"
    if judged.check.passed:
        return Stage("NMS", measure, False)
    if outcome.detections is not None and any(stage.differs for stage in earlier):
        judged = judge(outcome.detections, saved, tolerance, selection)
        if judged.check.passed:
            return Stage("NMS", measure, True)
    assert judged.case
    causes = find_patterns([judged.case], selection, (spec.width, spec.height))
    has_heads = "layers" in side.gives and outcome.detections is not None
    return Stage("NMS", measure, True, causes or [_AFTER_HEADS if has_heads else _ANYWHERE])


def _decoding(sides: tuple[Side, Side]) -> Cause:
    ours, theirs = (side.model.spec for side in sides)
    for head, other in zip(ours.heads, theirs.heads, strict=False):
        if head != other:
            text = f"the anchors, mask or scale_x_y of the head at layer {head.layer} differ"
            return Cause("anchors", text)
    text = "the heads agree, so they are decoded differently or their rounding adds up"
    return Cause("decoding", text)


def _suppression(sides: tuple[Side, Side]) -> Cause:
    ours, theirs = (
        "IoU" if beta is None else f"IoU less a distance term of power {beta:g}"
        for beta in (side.model.spec.nms_beta for side in sides)
    )
    if ours == theirs:
        return Cause("nms", "the boxes agree, and the choice among overlapping ones does not")
    return Cause(
        "nms", f"the reference suppresses by {ours}, and the other by {theirs}: see nms_kind"
    )
