"""Why a layer's output differs though its inputs agree."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from yolotrt.darknet.layers import Head, Layer
from yolotrt.darknet.model import Model
from yolotrt.export.graph import Formats, build_graph
from yolotrt.regression import avx_maxpool
from yolotrt.regression.causes import Cause
from yolotrt.regression.comparison.sides import Side, Tensor
from yolotrt.runtimes.cpu import Session

FP16_ERROR = 0.01
"""The relative error up to which one layer's is put down to half precision."""


def relative_error(reference: Tensor, other: Tensor) -> float:
    """The largest difference, as a fraction of the reference's largest value."""
    if reference.shape != other.shape:
        return np.inf
    with np.errstate(all="ignore"):
        error = np.abs(other - reference).max() / max(np.abs(reference).max(), 1e-30)
    return float(error) if np.isfinite(error) else np.inf


def explain_layer(
    layer: Layer,
    sides: tuple[Side, Side],
    outputs: tuple[Tensor, Tensor],
    source: Tensor | None,
    rounding: float,
) -> list[Cause]:
    """`source` is the layer's input, and `rounding` the relative error that needs no cause."""
    reference, other = outputs
    if reference.shape != other.shape:
        return [Cause("shape", "the sizes differ: check the layer's stride, padding and filters")]
    if not all(np.isfinite(output).all() for output in outputs):
        return [Cause("nan", "it holds NaN or infinity: values above 65,504 overflow FP16")]
    if causes := list(_changed_weights(layer, sides)):
        return causes
    for side, output in zip(sides, outputs, strict=True):
        if source is not None and avx_maxpool.shows_bug(side.model, layer, source, output):
            return [avx_maxpool.cause(side.label, [layer])]
    error = relative_error(reference, other)
    if cause := _reduced_precision(sides, outputs, error):
        return [cause]
    limit = max(rounding, error / 50) * np.abs(reference).max()
    wrong = np.abs(other - reference) > limit
    if _in_border(layer, wrong):
        text = "only the border differs, so the padding does: Darknet pads a convolution with"
        return [Cause("padding", f"{text} zeros on all sides, and a max pool with minus infinity")]
    if (
        error > FP16_ERROR
        and source is not None
        and _shifted(layer, sides[0].model, source, outputs)
    ):
        text = "its window is one cell off, so the padding is asymmetric, as TensorFlow's SAME is"
        return [Cause("padding", f"{text}: Darknet pads a convolution equally on all sides")]
    if isinstance(layer, Head) and _activated(layer, other):
        return [Cause("activated", "the head has its sigmoids applied; save it before them")]
    channels = np.flatnonzero(wrong.any(axis=(1, 2)))
    if layer.arrays() and len(channels) <= len(wrong) // 8:
        listed = ", ".join(map(str, channels[:8])) + (" and more" if len(channels) > 8 else "")
        return [Cause("weights", f"only the output of filter {listed} differs: check its weights")]
    return [_everywhere(layer, sides, outputs, error, limit)]


def _reduced_precision(
    sides: tuple[Side, Side], outputs: tuple[Tensor, Tensor], error: float
) -> Cause | None:
    precisions = {side.precision for side in sides}
    if "int8" in precisions:
        return Cause("int8", "INT8 rounding, to one of 255 steps, and FP16 in the layers kept out")
    with np.errstate(over="ignore"):
        halves = any(np.array_equal(output, output.astype(np.float16)) for output in outputs)
    if error <= FP16_ERROR and ("fp16" in precisions or halves):
        return Cause("fp16", "FP16 rounding, which keeps 3 digits where FP32 keeps 7")
    return None


def _everywhere(
    layer: Layer,
    sides: tuple[Side, Side],
    outputs: tuple[Tensor, Tensor],
    error: float,
    limit: float,
) -> Cause:
    reference, other = outputs
    if np.abs(other - reference)[reference > 0].max(initial=0) <= limit and (reference > 0).any():
        return Cause(
            "activation", "only negative values differ: check the activation and its slope"
        )
    first, second = (side.model.variant for side in sides)
    if first.variance_epsilon != second.variance_epsilon and "variance" in layer.arrays():
        return Cause(
            "epsilon", f"{first.name} and {second.name} put different epsilons in batch norm"
        )
    if error <= FP16_ERROR:
        text = "a small error everywhere: FP16 or TF32 arithmetic, or another batch norm epsilon"
        return Cause("precision", text)
    return Cause("unknown", "check this layer's weights, activation and settings against the cfg")


def _changed_weights(layer: Layer, sides: tuple[Side, Side]) -> Iterator[Cause]:
    first, second = (side.model for side in sides)
    if first.weights == second.weights or not layer.arrays():
        return
    ours, theirs = (model.parameters.arrays[layer.index] for model in (first, second))
    for name, array in ours.items():
        if name in theirs and array.shape == theirs[name].shape:
            places = np.argwhere(array != theirs[name])
            if len(places):
                yield Cause(
                    "weights",
                    f"the weights differ: {len(places):,} of this layer's {array.size:,} {name}"
                    f" values, first at {places[0].tolist()}",
                )


def _in_border(layer: Layer, wrong: NDArray[np.bool_]) -> bool:
    reach = getattr(layer, "size", 3) // 2 * getattr(layer, "dilation", 1)
    interior = wrong[:, reach:-reach, reach:-reach]
    return bool(reach and interior.size and wrong.any() and not interior.any())


def _shifted(layer: Layer, model: Model, source: Tensor, outputs: tuple[Tensor, Tensor]) -> bool:
    """Whether the layer gives either output when its input is moved by one cell.

    That is what uneven padding does. With a stride, no shift of the output would show it.
    """
    if getattr(layer, "size", 1) < 2 or min(layer.shape[1:]) < 3 or source.shape != layer.input:
        return False
    start = layer.sources[0]
    graph = build_graph(model.network, model.parameters, Formats(), [layer.index], start=start)
    session = Session(graph.SerializeToString())
    apart = np.abs(outputs[0] - outputs[1])[:, 1:-1, 1:-1].mean()
    for step in itertools.product((-1, 0, 1), repeat=2):
        if any(step):
            (moved,) = session(np.roll(source, step, (1, 2)))
            if any(np.abs(moved - output)[:, 1:-1, 1:-1].mean() < apart / 4 for output in outputs):
                return True
    return False


def _activated(head: Head, output: Tensor) -> bool:
    scores = output.reshape(len(head.anchors), -1, *output.shape[1:])[:, head.box_length]
    return bool(scores.min() >= 0 and scores.max() <= 1)
