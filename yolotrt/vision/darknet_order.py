"""NMS that also leaves the detections in the order that Darknet's does.

Darknet's result files are in that order, and `detector map` counts true positives in it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from yolotrt.darknet.spec import Spec
from yolotrt.detections import Detections
from yolotrt.vision.nms import suppress


def box_order(scores: NDArray[np.float32]) -> NDArray[np.intp]:
    """The order of boxes, given a row of class scores for each from before NMS.

    Darknet sorts all boxes again for each class, so the last class decides first.
    """
    used = scores[:, scores.any(axis=0)]
    return np.lexsort(-used.T) if used.size else np.arange(len(scores))


class DarknetNms:
    """Takes over NMS from a detector, and gives what survives by box and then by class.

    Args:
        spec, iou: The model's `spec`, and the overlap limit.
        in_pixels: Measure distances in pixels, as `detector valid` does, and not in fractions of
            the picture's sides.

    Example:
        nms = DarknetNms(detector.spec, 0.45)
        found = nms(detector("dog.jpg", iou=nms.detector_iou))
    """

    def __init__(self, spec: Spec, iou: float, *, in_pixels: bool = False) -> None:
        # An IoU limit of 1 keeps every box. NMS cannot wait if the detector rounds its boxes.
        self.detector_iou, self._iou = (iou, 1.0) if spec.whole_pixels else (1.0, iou)
        self._beta, self._in_pixels = spec.nms_beta, in_pixels

    @np.errstate(all="ignore")
    def __call__(self, found: Detections) -> Detections:
        size = found.width, found.height
        unit = np.array([max(size)] * 4 if self._in_pixels else size * 2, np.float32)
        left, top, right, bottom = (found.xyxy / unit).T
        corners = np.array([left, top, right, bottom, (right - left) * (bottom - top)])
        kept = np.flatnonzero(suppress(corners, found.class_id, self._iou, self._beta))

        as_bytes = np.ascontiguousarray(found.xyxy).view("V16")[:, 0]
        boxes, box = np.unique(as_bytes, return_inverse=True)
        classes, column = np.unique(found.class_id, return_inverse=True)
        scores = np.zeros((len(boxes), len(classes)), np.float32)
        scores[box, column] = found.confidence
        survivors, survivor = np.unique(box[kept], return_inverse=True)
        rank = box_order(scores[survivors]).argsort()
        return found[kept[np.lexsort((found.class_id[kept], rank[survivor]))]]
