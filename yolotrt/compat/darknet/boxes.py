"""Darknet's list of boxes, each with a score for every class, and the calls that thin it out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from yolotrt.compat.nms import nms_centred
from yolotrt.darknet.ops import Array
from yolotrt.vision.darknet_order import box_order

Box = tuple[float, float, float, float]
Prediction = tuple[str, Any, Box]
"""A class name, a confidence, and the box's centre, width and height in pixels."""


class BOX(NamedTuple):
    x: float
    y: float
    w: float
    h: float


@dataclass(eq=False)
class DETECTION:
    bbox: BOX
    objectness: float
    prob: Array
    """Each class's score, or 0 where it is below the threshold or NMS has removed it."""

    @property
    def classes(self) -> int:
        return len(self.prob)


def do_nms_sort(detections: list[DETECTION], num: int, classes: int, nms: float) -> None:
    """NMS by plain IoU within each class. It zeroes scores in place, and reorders the list."""
    if not detections:
        return
    scores = np.array([one.prob for one in detections])
    rows, columns = scores.nonzero()
    boxes = np.array([one.bbox for one in detections], np.float32)
    kept = nms_centred(boxes[rows], scores[rows, columns], columns, nms)
    for row, column in zip(np.delete(rows, kept), np.delete(columns, kept), strict=True):
        detections[row].prob[column] = 0
    detections[:] = [detections[row] for row in box_order(scores)]


def do_nms_obj(detections: list[DETECTION], num: int, classes: int, nms: float) -> None:
    """NMS across classes by objectness. It zeroes scores in place, and reorders the list."""
    detections.sort(key=lambda one: -one.objectness)
    boxes = np.array([one.bbox for one in detections], np.float32).reshape(-1, 4)
    objectness = np.array([one.objectness for one in detections], np.float32)
    kept = nms_centred(boxes, objectness, np.zeros(len(boxes), np.intp), nms)
    for row in np.delete(np.arange(len(boxes)), kept):
        detections[row].objectness = detections[row].prob[:] = 0


def remove_negatives(
    detections: Sequence[DETECTION], class_names: Sequence[str], num: int
) -> list[Prediction]:
    """A prediction for each box and class that has a score, with that score from 0 to 1."""
    return [
        (class_names[number], float(one.prob[number]), one.bbox[:])
        for one in detections[:num]
        for number in one.prob[: len(class_names)].nonzero()[0].tolist()
    ]


def decode_detection(detections: Sequence[Prediction]) -> list[Prediction]:
    """The same predictions with each score as a percentage in text, such as "87.04"."""
    return [(str(name), str(round(100 * score, 2)), box) for name, score, box in detections]


def free_detections(detections: object, num: int) -> None:
    """Does nothing, since the memory goes with its last reference."""


free_batch_detections = free_detections
