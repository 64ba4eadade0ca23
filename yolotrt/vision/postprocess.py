"""From the heads' raw rows to detections, for every runtime and for whole batches at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from yolotrt.darknet.spec import Spec
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.vision.letterbox import placement
from yolotrt.vision.nms import Floats, Indexes, suppress

MAX_LOG_SIZE = 30.0
"""Keeps the areas of absurdly large boxes finite."""
_ONE = np.ones((), np.float32)
"""NumPy takes half as long over this as over a Python number."""


class Candidates(NamedTuple):
    """The rows whose raw objectness is above the logit threshold or not finite, in any order."""

    sizes: Sequence[tuple[int, int]]
    """Each picture's width and height."""
    numbers: Indexes
    """A row's number, plus `Spec.rows` for each picture before its own."""
    values: Floats


def find_candidates(
    spec: Spec, heads: Sequence[Floats], size: tuple[int, int], logit_threshold: float
) -> Candidates:
    """Choose from one picture's (C, H, W) heads, as the GPU kernel does."""
    numbers, values, before = [], [], 0
    for head, output in zip(spec.heads, heads, strict=True):
        rows = output.reshape(len(head.anchors), spec.row_length, -1).transpose(2, 0, 1)
        objectness = rows[:, :, spec.objectness]
        cells, anchors = np.nonzero((objectness > logit_threshold) | ~np.isfinite(objectness))
        numbers.append(before + cells * len(head.anchors) + anchors)
        values.append(rows[cells, anchors])
        before += head.rows
    return Candidates([size], np.concatenate(numbers), np.concatenate(values, dtype=np.float32))


def row_geometry(spec: Spec) -> Floats:
    """For each row, in fractions of the network input, x and y of: the origin of its centre, the
    centre's range, its anchor, and the centre's shift in box sizes."""
    tables = []
    for head in spec.heads:
        table = np.empty((8, head.height, head.width, len(head.anchors)), np.float32)
        margin = (head.scale_x_y - 1) / 2
        table[0] = (np.arange(head.width)[:, None] - margin) / head.width
        table[1] = (np.arange(head.height)[:, None, None] - margin) / head.height
        table[2], table[3] = head.scale_x_y / head.width, head.scale_x_y / head.height
        table[4], table[5] = np.transpose(head.anchors)
        table[6:] = head.shift
        tables.append(table.reshape(8, -1))
    return np.hstack(tables)


def _frame(spec: Spec, width: int, height: int) -> Floats:
    """A column: x and y of the letterbox's margin and of its zoom, then a box's scale to pixels.

    Like Darknet, this takes half of an odd margin where the picture was placed at the floor.
    """
    zoom = np.divide((spec.width, spec.height), placement(spec, width, height)[:2])
    return np.array([*(1 - 1 / zoom) / 2, *zoom, *(width, height) * 2], np.float32)[:, None]


def _sigmoid(x: Floats) -> Floats:
    result: Floats = np.exp(-x)
    result += _ONE
    return np.reciprocal(result, result)


def _whole(corners: Floats, sides: Floats) -> Floats:
    """Pixels as in hank-ai's `predict()`, which clips, rounds the size and then places the box."""
    low, high = np.maximum(corners[:2], 0), np.minimum(corners[2:], 1)
    size = np.floor((high - low) * sides + 0.5)
    start = np.floor((low + high) / 2 * sides - size / 2 + 0.5)
    return np.vstack([start, start + size])


class Postprocessor:
    def __init__(self, spec: Spec, classes: Sequence[int] | None = None) -> None:
        """With `classes`, only those class numbers are reported."""
        self._spec = spec
        self._rows = spec.rows
        self._geometry = row_geometry(spec)
        self._frame = lru_cache(1024)(partial(_frame, spec))
        self._wanted = None if classes is None else np.isin(range(len(spec.names)), classes)

    def logit_threshold(self, conf: float) -> float:
        """A raw value at or below which objectness, or a class, cannot score above `conf`."""
        if self._spec.kind == "new_coords":
            return conf - 1e-6
        if self._spec.kind == "raw_classes" or conf <= 0:
            return -math.inf
        return math.log(conf / (1 + 1e-6 - conf)) - 1e-4

    def from_heads(
        self, heads: Sequence[Floats], size: tuple[int, int], conf: float, iou: float
    ) -> Detections:
        return self(
            find_candidates(self._spec, heads, size, self.logit_threshold(conf)), conf, iou
        )[0]

    @np.errstate(all="ignore")
    def __call__(self, candidates: Candidates, conf: float, iou: float) -> list[Detections]:
        """One `Detections` a picture. None of them refers to the arrays of `candidates`."""
        sizes, numbers, values = candidates
        spec = self._spec
        rows, classes, scores = self._scores(values, conf)
        numbers = numbers[rows]
        order = np.lexsort((numbers, -scores))  # ties must not depend on the candidates' order
        classes, scores = classes[order], scores[order]
        numbers, groups, frames = numbers[order], classes, self._frame(*sizes[0])
        if several := len(sizes) > 1:
            pictures, numbers = np.divmod(numbers, self._rows)
            frames = np.hstack([self._frame(*size) for size in sizes]).take(pictures, 1)
            groups = classes + pictures * len(spec.names)
        boxes = self._boxes(values.T[: spec.objectness, rows[order]], numbers, frames)
        kept = suppress(boxes, groups, iou, spec.nms_beta).nonzero()[0]
        if several:
            kept = kept[pictures[kept].argsort(kind="stable")]
        corners = _whole(boxes[:4], frames[4:6]) if spec.whole_pixels else boxes[:4] * frames[4:]
        xyxy = corners.T.take(kept, 0)
        scores, classes = scores[kept], classes[kept]
        if not several:
            return [Detections(xyxy, scores, classes, spec.names, *sizes[0])]
        # Small copies keep the GIL, where a `take` for each picture would hand it to the decoders.
        ends = pictures[kept].searchsorted(np.arange(len(sizes) + 1)).tolist()
        return [
            Detections(xyxy[a:b].copy(), scores[a:b].copy(), classes[a:b].copy(), spec.names, *size)
            for (a, b), size in zip(pairwise(ends), sizes, strict=True)
        ]

    @np.errstate(all="ignore")
    def decode(self, candidates: Candidates, conf: float) -> Floats:
        """One picture's candidates before NMS, in their own order.

        A row is the box's centre, width and height in fractions of the picture, its objectness,
        and each class's score, which is 0 unless it is above `conf`.
        """
        (size,), numbers, values = candidates
        spec = self._spec
        rows, classes, scores = self._scores(values, conf)
        boxes = self._boxes(values.T[: spec.objectness], numbers, self._frame(*size))
        objectness = values[:, spec.objectness]
        table = np.zeros((len(numbers), 5 + len(spec.names)), np.float32)
        table[:, :2], table[:, 2:4] = (boxes[:2] + boxes[2:4]).T / 2, (boxes[2:4] - boxes[:2]).T
        table[:, 4] = objectness if spec.kind == "new_coords" else _sigmoid(objectness)
        table[rows, 5 + classes] = scores
        return table

    def _scores(self, values: Floats, conf: float) -> tuple[Indexes, Indexes, Floats]:
        """The row, class and score of every pair of them that passes."""
        if not math.isfinite(values.sum()):
            raise YoloTrtError(
                f"{self._spec.name} gave NaN or infinite values, because a layer overflowed; use"
                " --precision fp32, and if that does too, other weights"
            )
        kind, at = self._spec.kind, self._spec.objectness
        objectness, raw = values[:, at], values[:, at + 1 :]
        logit_threshold = self.logit_threshold(conf)
        if kind == "softmax":
            raw = np.exp(raw - raw.max(1, keepdims=True))
            raw /= raw.sum(1, keepdims=True)
            logit_threshold = conf
        elif kind == "new_coords":  # nothing says that the layer before is logistic
            objectness = np.where(objectness > conf, objectness, 0)
            logit_threshold = conf / max(float(objectness.max(initial=0)), 1) - 1e-6
        rows, classes = np.divmod((raw > logit_threshold).ravel().nonzero()[0], raw.shape[1])
        scores, objectness = raw[rows, classes], objectness[rows]
        if kind in ("yolo", "gaussian"):
            scores = _sigmoid(scores)
        scores *= objectness if kind == "new_coords" else _sigmoid(objectness)
        if kind == "gaussian":
            scores *= 1 - _sigmoid(values[rows, 1:at:2]).mean(1)
        passing = scores > conf
        if self._wanted is not None:
            passing &= self._wanted[classes]
        return rows[passing], classes[passing], scores[passing]

    def _boxes(self, raw: Floats, numbers: Indexes, frames: Floats) -> Floats:
        """Left, top, right, bottom and area in fractions of the picture, Darknet's unit for NMS."""
        kind, geometry = self._spec.kind, self._geometry.take(numbers, 1)
        raw = np.ascontiguousarray(raw[::2] if kind == "gaussian" else raw)
        if kind == "new_coords":
            centre, size = raw[:2], 4 * np.square(raw[2:])
        else:
            centre, size = _sigmoid(raw[:2]), np.exp(np.minimum(raw[2:], MAX_LOG_SIZE))
        size *= geometry[4:6]
        centre = centre * geometry[2:4] + geometry[:2]
        if kind == "gaussian":
            centre += size * geometry[6:]
        size *= frames[2:4]
        boxes = np.empty((5, len(numbers)), np.float32)
        corner = np.subtract((centre - frames[:2]) * frames[2:4], size / 2, boxes[:2])
        np.add(corner, size, boxes[2:4])
        np.multiply(size[0], size[1], boxes[4])
        return boxes
