"""Two sides compared stage by stage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from yolotrt.darknet.spec import Spec
from yolotrt.errors import YoloTrtError
from yolotrt.regression.causes import Cause
from yolotrt.regression.comparison.box_stages import box_stages
from yolotrt.regression.comparison.dumps import DumpSide
from yolotrt.regression.comparison.input_causes import explain_input, explain_pixels, level_gaps
from yolotrt.regression.comparison.layer_causes import FP16_ERROR, explain_layer, relative_error
from yolotrt.regression.comparison.sides import Outcome, Side
from yolotrt.regression.comparison.stage import Stage, not_given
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
    sides: tuple[Side, Side]
    outcomes: tuple[Outcome, Outcome]
    stages: list[Stage]
    layers: list[LayerError]

    @property
    def labels(self) -> tuple[str, str]:
        return self.sides[0].label, self.sides[1].label

    @property
    def departure(self) -> Stage | None:
        """The first stage that differs by more than rounding explains."""
        return next((stage for stage in self.stages if stage.causes), None)

    def conclusion(self) -> Iterator[str]:
        departures = [stage for stage in self.stages if stage.causes]
        unchecked = [stage.name for stage in self.stages if stage.differs is None]
        if not departures:
            which = "that both sides give " if unchecked else ""
            yield f"No stage {which}departs by more than rounding explains."
        for stage in departures:
            yield f"{'First' if stage is departures[0] else 'Further'} departure: {stage.name}"
            yield from (f"  - {cause.text}" for cause in stage.causes)
        if self.stages[0].causes:
            yield "The later stages were compared on the same pixels, the reference's."
        if unchecked:
            hint = " Give your final boxes with --detections." if "NMS" in unchecked else ""
            yield f"Not checked: {', '.join(unchecked)}.{hint}"

    def __str__(self) -> str:
        rows = [("stage", "verdict", "difference")]
        rows += [(stage.name, stage.verdict, stage.measure) for stage in self.stages]
        width = max(len(row[0]) for row in rows)
        table = [
            f"{name:{width}}  {verdict:9}  {measure}".rstrip() for name, verdict, measure in rows
        ]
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

    first = _pixels(picture, decoded, other, selection)
    stages = [_input(picture, pixels, model.spec, outcomes)]
    layers = _layer_errors(reference, outcomes) if all("layers" in s.gives for s in sides) else []
    stages += _layers(layers, sides, outcomes, follows=bool(stages[0].differs))
    stages += box_stages(sides, outcomes, selection, stages)
    if all(stage.differs is None for stage in (first, *stages)):
        raise YoloTrtError(
            f"{reference.label} and {other.label} have no stage in common; give the same arrays"
            " for both, or compare each with yolotrt"
        )
    return Comparison(picture, pixels, model.spec, sides, outcomes, [first, *stages], layers)


def _pixels(
    path: Path,
    decoded: tuple[Pixels | None, Pixels | None],
    other: Side,
    selection: Selection,
) -> Stage:
    name, (ours, theirs) = "decoded pixels", decoded
    if ours is None or theirs is None:
        return not_given(name)
    if np.array_equal(ours, theirs):
        return Stage(name, "identical", False)
    causes = explain_pixels(path, ours, theirs)
    if ours.shape != theirs.shape:
        sizes = (f"{pixels.shape[1]}x{pixels.shape[0]}" for pixels in (ours, theirs))
        return Stage(name, " against ".join(sizes), True, causes)
    gaps = level_gaps(ours, theirs)
    measure = f"{np.count_nonzero(gaps) / gaps.size:.1%} of values, by up to {gaps.max()}"
    runner = other.rest if isinstance(other, DumpSide) else other
    before, after = (runner.run(each, selection.conf, selection.iou) for each in (ours, theirs))
    if before.detections and after.detections:
        moved = match(before.detections, after.detections, Tolerance(), selection).score_error
        measure += f", which moves scores by up to {moved:.1e}" if moved > 0 else ""
    return Stage(name, measure, True, causes)


def _input(path: Path, pixels: Pixels, spec: Spec, outcomes: tuple[Outcome, Outcome]) -> Stage:
    name, ours, theirs = "network input", outcomes[0].input, outcomes[1].input
    if ours is None or theirs is None:
        return not_given(name)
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
        yield not_given("layers")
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
        if len(errors) <= last - first:
            name = f"{len(errors)} of {name}"
        differs = any(entry.error > entry.rounding for entry in errors)
        yield Stage(name, _relative(max(entry.error for entry in errors)), differs)


def _relative(error: float) -> str:
    if error == np.inf:
        return "not comparable"
    return f"up to {error:.1e} of the largest value" if error else "identical"
