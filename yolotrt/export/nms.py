"""Darknet's threshold and NMS as ONNX nodes, from every row's box and scores to detections.

It is a loop over tensors of fixed shapes. ONNX's own NonMaxSuppression has only plain IoU, and its
output's shape depends on the data, which TensorRT-RTX cannot build.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx

from yolotrt.darknet.spec import Spec
from yolotrt.export.ops import OnnxOps, declare
from yolotrt.export.values import Value

MAX_CANDIDATES = 3840
"""How many of a picture's best candidates NMS takes. TensorRT's TopK gives no more."""

_HUGE = 1e30
_AXES = ((0, 2), (1, 3))
"""Where a box has its two sides along x, and along y."""


class Nms(NamedTuple):
    conf: float
    iou: float


def add_nms(
    spec: Spec, boxes: Value, scores: Value, sides: Value, nms: Nms
) -> dict[str, tuple[Value, list[int]]]:
    """The outputs by name, each with its shape for one picture.

    `boxes` are in pixels of a picture whose width and height are `sides`.
    """
    classes = len(spec.names)
    length = min(spec.rows * classes, MAX_CANDIDATES)
    all_scores = scores.reshape(0, -1)
    score, pair = all_scores.largest(length)
    row = pair / classes
    class_id = (pair - row * classes).cast(np.float32)
    corners = [_pick(boxes.take(side, axis=2), row) for side in range(4)]
    fractions = [corner / sides.take([side % 2]) for side, corner in enumerate(corners)]

    # A candidate's rank is above 0, and highest for the best. Unlike a score, it has no ties.
    ranks = score.above(nms.conf) * np.arange(length, 0, -1)
    kept = _suppress(ranks, [*fractions, class_id], nms.iou, spec.nms_beta)
    kept_ranks, order = (ranks * kept).largest(length)
    filled = kept_ranks.above(0)

    def kept_first(column: Value) -> Value:
        return _pick(column, order) * filled

    left, *others = (kept_first(corner).reshape(0, length, 1) for corner in corners)
    return {
        "count": (filled.sum(1).cast(np.int32), [1]),
        "boxes": (left.apply("Concat", *others, axis=2), [length, 4]),
        "scores": (kept_first(score), [length]),
        "classes": ((kept_first(class_id + 1) - 1).cast(np.int32), [length]),
        "candidates": (all_scores.above(nms.conf).sum(1).cast(np.int32), [1]),
    }


def _pick(column: Value, indexes: Value) -> Value:
    return column.apply("GatherElements", indexes, axis=1)


def _suppress(ranks: Value, columns: list[Value], iou: float, beta: float | None) -> Value:
    """1 for each survivor. Every turn keeps a picture's best candidate, and drops its overlaps.

    All are [batch, candidates]. `columns` are left, top, right, bottom and class.
    """
    ops, body = ranks.ops, OnnxOps(ranks.ops.opset)
    body.graph.name = body.scope = f"{ops.scope}/loop"
    undecided, kept = (Value(body, f"{body.scope}/{name}") for name in ("undecided", "kept"))
    columns = [Value(body, column.name) for column in columns]

    is_best = 1 - undecided.below(undecided.maximum(1).apply("Max", 1))
    # Picking the best's values by a maximum keeps the loop to operators that every runtime has.
    best = [(column - (1 - is_best) * _HUGE).maximum(1) for column in columns]
    same_class = (columns[4] - best[4]).apply("Abs").below(0.5)
    overlaps = _overlap(columns[:4], best[:4], beta).above(iou)
    left = undecided * (1 - is_best) * (1 - same_class * overlaps)
    go_on = left.apply("ReduceMax", keepdims=0).apply("Greater", 0)

    def state(value: Value) -> onnx.ValueInfoProto:
        return declare(value.name, np.float32, None)

    turn, going = declare(f"{body.scope}/turn", np.int64, []), declare(f"{body.scope}/go", bool, [])
    body.graph.input.extend([turn, going, state(undecided), state(kept)])
    body.graph.output.extend([declare(go_on.name, bool, []), state(left), state(kept + is_best)])
    start = (ranks.name, (ranks * 0).name)
    loop = ops.node("Loop", "", ops.constant(True, bool), *start, body=body.graph)
    ops.graph.node[-1].output.append(f"{loop}/kept")
    return Value(ops, f"{loop}/kept")


def _overlap(a: list[Value], b: list[Value], beta: float | None) -> Value:
    """`vision.nms.overlap`, for boxes given as left, top, right and bottom."""
    width, height = (
        (a[high].apply("Min", b[high]) - a[low].apply("Max", b[low])).apply("Relu")
        for low, high in _AXES
    )
    area_a, area_b = ((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    shared = width * height
    iou = shared / (area_a + area_b - shared)
    if beta is None:
        return iou
    dx, dy = ((a[low] + a[high] - b[low] - b[high]) * 0.5 for low, high in _AXES)
    wide, tall = (
        a[high].apply("Max", b[high]) - a[low].apply("Min", b[low]) for low, high in _AXES
    )
    return iou - ((dx * dx + dy * dy) / (wide * wide + tall * tall)).apply("Pow", beta)
