"""Plain NMS on boxes in the forms that the stand-ins hold them in."""

from __future__ import annotations

from typing import Any

import numpy as np

from yolotrt.vision.nms import Floats, Indexes, suppress


def nms_corners(corners: Any, scores: Floats, groups: Indexes, iou: float) -> Indexes:
    """The rows that survive within their groups, best first. Boxes may be in any unit."""
    order = np.argsort(-scores, kind="stable")
    # `suppress` expects boxes of about the unit square. Scaling by a power of two is exact.
    exponent = np.frexp(np.abs(corners).max(initial=1))[1]
    left, top, right, bottom = np.ldexp(corners[order].T.astype(np.float32), -exponent)
    boxes = np.array([left, top, right, bottom, (right - left) * (bottom - top)])
    with np.errstate(all="ignore"):
        survivors: Indexes = order[suppress(boxes, groups[order], iou, None)]
    return survivors


def nms_centred(boxes: Floats, scores: Floats, groups: Indexes, iou: float) -> Indexes:
    """`nms_corners` for rows of centre, width and height."""
    centres, halves = boxes[:, :2], boxes[:, 2:4] / 2
    return nms_corners(np.hstack([centres - halves, centres + halves]), scores, groups, iou)
