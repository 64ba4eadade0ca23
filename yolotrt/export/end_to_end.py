"""A graph from uint8 pictures to boxes and scores: `vision`'s resize and decoding as ONNX nodes.

The picture's size is known only when the graph runs, so the resize's tables are computed in it.
They always span the whole network input, which keeps every later shape static. Choices are
products with 0 or 1, which are exact.
"""

from __future__ import annotations

import numpy as np
import onnx

from yolotrt.darknet.layers import Parameters
from yolotrt.darknet.network import Network
from yolotrt.darknet.spec import HeadSpec, Spec
from yolotrt.export.graph import Formats, LayerGraph
from yolotrt.export.nms import Nms, add_nms
from yolotrt.export.ops import OnnxOps, declare
from yolotrt.export.values import Value
from yolotrt.vision.letterbox import FILL
from yolotrt.vision.postprocess import MAX_LOG_SIZE, row_geometry


def build_end_to_end(
    network: Network,
    parameters: Parameters,
    formats: Formats,
    spec: Spec,
    opset: int,
    batch: int | str,
    nms: Nms | None,
) -> onnx.ModelProto:
    ops = OnnxOps(opset)
    ops.graph.name = "darknet"
    ops.graph.input.append(declare("picture", np.uint8, [batch, "height", "width", spec.channels]))
    picture = Value(ops, "picture").cast(np.float32)  # TensorRT can do nothing else with uint8
    whole_sides = Value(ops, ops.node("Shape", picture.name), np.int64).take([2, 1])
    sides = whole_sides.cast(np.float32)
    placed = _placed(spec, whole_sides, sides)
    _name(_network_input(spec, picture, sides, placed), "input")

    graph = LayerGraph(ops, parameters, formats, "input")
    needed = network.needed_for(head.layer for head in spec.heads)
    outputs = {layer.index: graph.add(layer) for layer in needed}

    ops.scope, ops.dtype, ops.quantized = "decode", np.float32, False
    parts = [_rows(spec, head, Value(ops, outputs[head.layer])).name for head in spec.heads]
    rows = Value(ops, ops.concat(parts))
    boxes, scores = _boxes(spec, rows, sides, placed), _scores(spec, rows)
    if nms is None:
        _output(boxes, "boxes", [batch, spec.rows, 4])
        _output(scores, "scores", [batch, spec.rows, len(spec.names)])
        return ops.model

    ops.scope = "nms"
    if spec.kind == "new_coords":  # a class's value may be above 1, so objectness must pass too
        objectness = _columns(rows, spec.objectness, spec.objectness + 1)
        scores = scores * objectness.above(nms.conf)
    for name, (value, shape) in add_nms(spec, boxes, scores, sides, nms).items():
        _output(value, name, [batch, *shape])
    return ops.model


def _output(value: Value, name: str, shape: list[int | str]) -> None:
    _name(value.apply("Identity"), name)
    value.ops.graph.output.append(declare(name, value.dtype, shape))


def _name(newest: Value, name: str) -> None:
    newest.ops.graph.node[-1].output[0] = name


def _placed(spec: Spec, whole_sides: Value, sides: Value) -> Value:
    """The width and height to which the picture is resized."""
    full = sides.constant([spec.width, spec.height])
    if not spec.letterbox:
        return full
    ratios = full / sides
    wide = ratios.take([0]).below(ratios.take([1]))
    fills = wide * [1, -1] + [0, 1]
    fitted = whole_sides * [spec.height, spec.width] / whole_sides.take([1, 0])
    return (fitted.cast(np.float32).apply("Max", 2) + fills * full).apply("Min", full)


def _taps(
    length: int, source: Value, target: Value, *, vertical: bool
) -> tuple[list[tuple[Value, Value]], Value]:
    """For each cell along an axis: two source pixels with their weights, and 1 if it is picture."""
    cell = source.constant(np.arange(length)) - ((length - target) * 0.5).apply("Floor")
    inside = (1 - cell.below(0)) * cell.below(target)
    before_last, end = cell.below(target - 1), source - 1
    position = cell * inside * (end / (target - 1).apply("Max", 1))
    if not vertical:
        position = position * before_last + end * (1 - before_last)
    first = position.apply("Floor")
    far = position - first
    pairs = ((first, 1 - far), (first + 1, far * before_last))
    shape = (length, 1, 1) if vertical else (length, 1)
    taps = [(at.apply("Min", end).cast(np.int64), share.reshape(*shape)) for at, share in pairs]
    return taps, inside.reshape(*shape)


def _network_input(spec: Spec, picture: Value, sides: Value, placed: Value) -> Value:
    columns, across = _taps(spec.width, sides.take([0]), placed.take([0]), vertical=False)
    rows, down = _taps(spec.height, sides.take([1]), placed.take([1]), vertical=True)

    def blended(row: Value) -> Value:
        lines = picture.take(row, axis=1)
        left, right = (lines.take(column, axis=2) / 255 * share for column, share in columns)
        return left + right

    upper, lower = (blended(row) * share for row, share in rows)
    x = upper + lower
    if spec.letterbox:
        inside = across * down
        x = x * inside + (1 - inside) * FILL
    return x.apply("Transpose", perm=[0, 3, 1, 2]).take(np.arange(spec.channels)[::-1], axis=1)


def _rows(spec: Spec, head: HeadSpec, x: Value) -> Value:
    x = x.reshape(0, -1, head.height * head.width).apply("Transpose", perm=[0, 2, 1])
    return x.reshape(0, head.rows, spec.row_length)


def _columns(rows: Value, start: int, stop: int) -> Value:
    return Value(rows.ops, rows.ops.slice(rows.name, 1, start, stop))


def _boxes(spec: Spec, rows: Value, sides: Value, placed: Value) -> Value:
    origin, span, anchor, shift = np.hsplit(row_geometry(spec).T, 4)
    x, y, width, height = range(0, spec.objectness, spec.objectness // 4)
    centre, size = rows.take([x, y], axis=2), rows.take([width, height], axis=2)
    if spec.kind == "new_coords":
        size = size * size * 4
    else:
        centre, size = centre.apply("Sigmoid"), size.apply("Min", MAX_LOG_SIZE).apply("Exp")
    size = size * anchor
    centre = centre * span + origin
    if shift.any():
        centre = centre + size * shift
    share = placed / [spec.width, spec.height]
    centre, half = (centre - (1 - share) * 0.5) / share * sides, size / share * sides * 0.5
    return (centre - half).apply("Concat", centre + half, axis=2)


def _scores(spec: Spec, rows: Value) -> Value:
    at = spec.objectness
    objectness, classes = _columns(rows, at, at + 1), _columns(rows, at + 1, spec.row_length)
    if spec.kind != "new_coords":
        objectness = objectness.apply("Sigmoid")
    if spec.kind == "softmax":
        classes = classes.apply("Softmax", axis=2)
    elif spec.kind in ("yolo", "gaussian"):
        classes = classes.apply("Sigmoid")
    if spec.kind == "gaussian":
        x, y, width, height = (_columns(rows, i, i + 1).apply("Sigmoid") for i in range(1, at, 2))
        objectness = objectness * (1 - (x + y + width + height) * 0.25)
    return objectness * classes
