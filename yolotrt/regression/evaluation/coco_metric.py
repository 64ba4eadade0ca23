"""COCO's metric for boxes, computed by faster-coco-eval."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolotrt.detections import Detections
from yolotrt.errors import require
from yolotrt.regression.evaluation.dataset import Label, as_labels

EXTRA = "faster-coco-eval matplotlib"
"""What to install for `eval`."""


class CocoScores(NamedTuple):
    summary: dict[str, Any]
    """By the names of the fields of `Evaluation`."""
    precision: NDArray[np.float64]
    """By class, IoU threshold and recall."""


def coco_scores(found: Sequence[Detections], labels: Sequence[Sequence[Label]]) -> CocoScores:
    """Detections are cut to the picture first, as they are in Darknet's COCO results."""
    library = require("faster_coco_eval", EXTRA)
    frame = {
        "images": [
            {"id": number, "width": one.width, "height": one.height}
            for number, one in enumerate(found)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(found[0].names)],
    }
    truth, results = _annotations(labels), _annotations([as_labels(one.clip()) for one in found])
    scores = np.concatenate([one.confidence for one in found]).tolist()
    for result, score in zip(results, scores, strict=True):
        result["score"] = score
    sides = (library.COCO({**frame, "annotations": side}) for side in (truth, results))
    metric = library.COCOeval_faster(*sides, "bbox")
    metric.evaluate()
    metric.accumulate()
    metric.summarize()
    keys = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")
    summary = {
        key: None if value < 0 else float(value)
        for key, value in zip(keys, metric.stats, strict=False)
    }
    all_sizes, up_to_100 = 0, -1
    precision = np.asarray(metric.eval["precision"])[..., all_sizes, up_to_100]
    return CocoScores(summary, precision.transpose(2, 0, 1))


def _annotations(pictures: Sequence[Sequence[Label]]) -> list[dict[str, Any]]:
    """A difficult object goes in as a crowd, on which the metric ignores detections."""
    rows = ((picture, label) for picture, labels in enumerate(pictures) for label in labels)
    return [
        {
            "id": number,  # from 1, since the metric takes 0 for "unmatched"
            "image_id": picture,
            "category_id": label.class_id,
            "bbox": [label.left, label.top, label.width, label.height],
            "area": label.area or label.width * label.height,
            "iscrowd": int(not label.counts),
        }
        for number, (picture, label) in enumerate(rows, 1)
    ]
