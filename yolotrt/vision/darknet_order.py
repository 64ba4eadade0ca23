"""NMS that also leaves the detections in the order that Darknet's does.

Darknet's result files are in that order, and `detector map` counts true positives in it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from yolotrt.detections import Detections
from yolotrt.vision.nms import suppress

NO_NMS = 1.0
"""The `iou` with which a detector keeps every box."""


def box_order(scores: NDArray[np.float32]) -> NDArray[np.intp]:
    """The order of boxes, given a row of class scores for each from before NMS.

    Darknet sorts all boxes again for each class, so the last class decides first.
    """
    used = scores[:, scores.any(axis=0)]
    return np.lexsort(-used.T) if used.size else np.arange(len(scores))


def nms_in_darknet_order(
    found: Detections, iou: float, beta: float | None, *, in_pixels: bool = False
) -> Detections:
    """What survives NMS, by box and then by class.

    Args:
        found: What a detector gave with `iou=NO_NMS`.
        iou, beta: The overlap limit and the model's `Spec.nms_beta`.
        in_pixels: Measure distances in pixels, as `detector valid` does, and not in fractions of
            the picture's sides.
    """
    size = found.width, found.height
    corners = (found.xyxy / np.array([max(size)] * 4 if in_pixels else size * 2, np.float32)).T
    area = (corners[2] - corners[0]) * (corners[3] - corners[1])
    with np.errstate(all="ignore"):
        kept = np.flatnonzero(suppress(np.vstack([corners, area]), found.class_id, iou, beta))

    boxes, box = np.unique(np.ascontiguousarray(found.xyxy).view("V16")[:, 0], return_inverse=True)
    classes, column = np.unique(found.class_id, return_inverse=True)
    scores = np.zeros((len(boxes), len(classes)), np.float32)
    scores[box, column] = found.confidence
    survivors, survivor = np.unique(box[kept], return_inverse=True)
    rank = box_order(scores[survivors]).argsort()
    return found[kept[np.lexsort((found.class_id[kept], rank[survivor]))]]
