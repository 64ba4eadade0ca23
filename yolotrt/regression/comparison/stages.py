"""Two sides compared stage by stage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from yolotrt.darknet.spec import Spec
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.regression.comparison.causes import Cause
from yolotrt.regression.comparison.input_causes import explain_input, explain_pixels
from yolotrt.regression.comparison.layer_causes import FP16_ERROR, explain_layer, relative_error
from yolotrt.regression.comparison.sides import Outcome, Side
from yolotrt.regression.golden import Tolerance
from yolotrt.regression.matching import Selection, match
from yolotrt.regression.recording import thresholds
from yolotrt.text import printable
from yolotrt.vision.pictures import Pixels, read_picture

INPUT_ROUNDING = 1e-4
LAYER_ROUNDING = 2e-5
LAYER_GROWTH = 8
"""How many times the largest error so far one layer may reach by rounding alone."""


@dataclass(frozen=True)
class Stage:
    name: str
    measure: str
    differs: bool | None
    """By more than rounding explains. None where a side does not have this stage."""
    causes: list[Cause] = field(default_factory=list)
    """Given where the difference arises here, and does not just follow from an earlier one."""

    @property
    def verdict(self) -> str:
        if self.differs is None:
            return "-"
        return "DEPARTS" if self.causes else "follows" if self.differs else "ok"


@dataclass(frozen=True)
class LayerError:
    index: int
    kind: str
    error: float
    rounding: float


@dataclass(frozen=True)
class Comparison:
    path: Path
    pixels: Pixels
    spec: Spec
    labels: tuple[str, str]
    outcomes: tuple[Outcome, Outcome]
    stages: list[Stage]
    layers: list[LayerError]

    @property
    def departure(self) -> Stage | None:
        """The first stage that differs by more than rounding explains."""
        return next((stage for stage in self.stages if stage.causes), None)

    def conclusion(self) -> Iterator[str]:
        departures = [stage for stage in self.stages if stage.causes]
        if not departures:
            yield "No stage departs by more than rounding explains."
        for stage in departures:
            yield f"{'First' if stage is departures[0] else 'Further'} departure: {stage.name}"
            yield from (f"  - {cause.text}" for cause in stage.causes)
        if self.stages[0].causes:
            yield "The later stages were compared on the same pixels, the reference's."

    def __str__(self) -> str:
        rows = [("stage", "verdict", "difference")]
        rows += [(stage.name, stage.verdict, stage.measure) for stage in self.stages]
        width = max(len(row[0]) for row in rows)
        table = [f"{name:{width}}  {verdict:7}  {measure}" for name, verdict, measure in rows]
        heading = f"reference: {self.labels[0]}", f"other:     {self.labels[1]}"
        return "\n".join(map(printable, [*heading, "", *table, "", *self.conclusion()]))


def compare(
    picture: Path, reference: Side, other: Side, conf: float | None = None, iou: float | None = None
) -> Comparison:
    """Put both sides through a picture. The thresholds default to the reference's Darknet's."""
    model, sides = reference.model, (reference, other)
    if model.network.input != other.model.network.input:
        raise YoloTrtError(
            f"{other.model.cfg}: takes {other.model.network.input}, and {model.cfg} takes"
            f" {model.network.input}; that alone changes every result, so give --size"
        )
    conf, iou = thresholds(model, conf, iou)
    checked = read_picture(picture, grey=model.spec.channels == 1)
    decoded = reference.decode(picture), other.decode(picture)
    pixels = checked if decoded[0] is None else decoded[0]
    outcomes = reference.run(pixels, conf, iou), other.run(pixels, conf, iou)
    selection = Selection(conf, iou, model.spec.nms_beta)

    first = _pixels(picture, decoded, other, outcomes[1], selection)
    stages = [_input(picture, pixels, model.spec, outcomes)]
    layers = _layer_errors(reference, outcomes)
    stages += _layers(layers, sides, outcomes, follows=bool(stages[0].differs))
    before, after = ([o.candidates for o in outcomes], [o.detections for o in outcomes])
    stages.append(_boxes("boxes", before, Selection(conf, 1.0), _decoding(sides), stages))
    stages.append(_boxes("NMS", after, selection, _suppression(sides), stages, before[1]))
    labels = reference.label, other.label
    return Comparison(picture, pixels, model.spec, labels, outcomes, [first, *stages], layers)


def _absent(name: str) -> Stage:
    return Stage(name, "not given by both sides", None)


def _pixels(
    path: Path,
    decoded: tuple[Pixels | None, Pixels | None],
    other: Side,
    outcome: Outcome,
    selection: Selection,
) -> Stage:
    name, (ours, theirs) = "decoded pixels", decoded
    if ours is None or theirs is None:
        return _absent(name)
    if np.array_equal(ours, theirs):
        return Stage(name, "identical", False)
    causes = explain_pixels(path, ours, theirs)
    if ours.shape != theirs.shape:
        sizes = (f"{pixels.shape[1]}x{pixels.shape[0]}" for pixels in (ours, theirs))
        return Stage(name, " against ".join(sizes), True, causes)
    gaps = cv2.absdiff(ours, theirs)
    measure = f"{np.count_nonzero(gaps) / gaps.size:.1%} of values, by up to {gaps.max()}"
    own = other.run(theirs, selection.conf, selection.iou).detections
    if own and outcome.detections and other.precision:
        moved = match(outcome.detections, own, Tolerance(), selection).score_error
        measure += f", which moves scores by up to {moved:.1e}"
    return Stage(name, measure, True, causes)


def _input(path: Path, pixels: Pixels, spec: Spec, outcomes: tuple[Outcome, Outcome]) -> Stage:
    name, ours, theirs = "network input", outcomes[0].input, outcomes[1].input
    if ours is None or theirs is None:
        return _absent(name)
    gaps = np.abs(ours.astype(np.float64) - theirs)
    measure = f"up to {gaps.max():.2g}, mean {gaps.mean():.2g}" if gaps.any() else "identical"
    if gaps.max() <= INPUT_ROUNDING:
        return Stage(name, measure, False)
    return Stage(name, measure, True, explain_input(path, pixels, spec, ours, theirs))


def _layer_errors(reference: Side, outcomes: tuple[Outcome, Outcome]) -> list[LayerError]:
    ours, theirs = outcomes
    errors, so_far, unseen = [], 0.0, 0
    if ours.input is not None and theirs.input is not None:
        so_far = min(relative_error(ours.input, theirs.input), INPUT_ROUNDING)
    for layer in reference.model.network.layers:
        if layer.index not in ours.layers or layer.index not in theirs.layers:
            unseen += 1
            continue
        error = relative_error(ours.layers[layer.index], theirs.layers[layer.index])
        rounding = max(LAYER_ROUNDING * (1 + unseen) ** 0.5, LAYER_GROWTH * so_far)
        errors.append(LayerError(layer.index, layer.kind, error, rounding))
        if not any(seen.error > seen.rounding for seen in errors):
            so_far, unseen = max(so_far, error), 0
    return errors


def _layers(
    errors: list[LayerError],
    sides: tuple[Side, Side],
    outcomes: tuple[Outcome, Outcome],
    follows: bool,
) -> Iterator[Stage]:
    """The layers in a few rows: each one that departs, and the spans between those."""
    if not errors:
        yield _absent("layers")
    start, worst, halved = 0, 0.0, False
    for position, entry in enumerate(errors):
        # FP16's rounding must not hide a real fault further on.
        limit = max(FP16_ERROR, LAYER_GROWTH * worst) if halved else entry.rounding
        worst = max(worst, entry.error)
        if follows or entry.error <= limit:
            continue
        yield from _span(errors[start:position])
        layer = sides[0].model.network.layers[entry.index]
        outputs = outcomes[0].layers[entry.index], outcomes[1].layers[entry.index]
        given = (
            side.layers.get(entry.index - 1) if entry.index else side.input for side in outcomes
        )
        source = next((array for array in given if array is not None), None)
        causes = explain_layer(layer, sides, outputs, source, limit)
        if entry.index and entry.index - 1 not in outcomes[0].layers.keys() & outcomes[1].layers:
            text = "it may arise in any earlier layer that was not saved, or in the input"
            causes.append(Cause("earlier", text))
        name = f"layer {entry.index} [{entry.kind}]"
        yield Stage(name, f"{_relative(entry.error)}; cfg line {layer.line}", True, causes)
        start, halved = position + 1, causes[0].name == "fp16"
        follows = not halved
    yield from _span(errors[start:])


def _span(errors: list[LayerError]) -> Iterator[Stage]:
    if errors:
        first, last = errors[0].index, errors[-1].index
        name = f"layer {first}" if first == last else f"layers {first} to {last}"
        differs = any(entry.error > entry.rounding for entry in errors)
        yield Stage(name, _relative(max(entry.error for entry in errors)), differs)


def _relative(error: float) -> str:
    if error == np.inf:
        return "not comparable"
    return f"up to {error:.1e} of the largest value" if error else "identical"


def _boxes(
    name: str,
    sides: list[Detections | None],
    selection: Selection,
    cause: Cause,
    earlier: list[Stage],
    candidates: Detections | None = None,
) -> Stage:
    ours, theirs = sides
    if ours is None or theirs is None:
        return _absent(name)
    before_nms = None if candidates is None else lambda: candidates
    result = match(ours, theirs, Tolerance(), selection, before_nms)
    arises = not result.passed and not any(stage.differs for stage in earlier)
    return Stage(name, result.summary, not result.passed, [cause] if arises else [])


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
