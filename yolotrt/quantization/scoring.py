"""How far one precision's detections are from fp32's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.pipeline import Pipeline, Thresholds
from yolotrt.runtimes import choose_runtime
from yolotrt.vision.accuracy import MAP_IOU, ap50, box_iou
from yolotrt.vision.pictures import Pixels
from yolotrt.vision.postprocess import Postprocessor

FULL_WEIGHT = 20
"""The labels from which a class counts in full. With fewer, one object would be a whole class."""

_MOST_DETECTIONS = 2000
_MOST_COMPARED = 300


def detect(
    model: Model,
    precision: Precision,
    pictures: Iterable[Pixels],
    conf: float,
    iou: float = MAP_IOU,
    runtime: str = "cpu",
    device: int = 0,
    batch: int | None = 1,
) -> list[Detections]:
    """Each picture's best detections, from the engine for `batch`, or for None the widest one."""
    kind, found = choose_runtime(runtime, device), []
    compiler = partial(kind.compile, model, precision, device)
    with closing(kind(model.spec, compiler(batch or 1), device, compiler)) as opened:
        pipeline = Pipeline(opened, Postprocessor(model.spec), batch or opened.widest_batch())
        with closing(pipeline.pictures(pictures, Thresholds(conf, iou))) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, YoloTrtError):
                    raise outcome
                found.append(outcome[1][:_MOST_DETECTIONS])
    return found


def above(found: Sequence[Detections], conf: float) -> list[Detections]:
    return [one[one.confidence > conf] for one in found]


def ap50_loss(found: Sequence[Detections], labels: Sequence[Detections]) -> float:
    """Points of AP50 below 100, a class with few labels weighing less in the mean."""
    missing = 1 - np.nan_to_num(ap50(found, labels).per_class)
    counts = np.bincount(np.concatenate([one.class_id for one in labels]), minlength=len(missing))
    return 100 * float(np.average(missing, weights=np.minimum(counts, FULL_WEIGHT)))


def drift(first: Detections, second: Detections, conf: float) -> float:
    """A smooth distance: how much each detection above `conf` differs from the other side's."""
    return _one_way(first, second, conf) + _one_way(second, first, conf)


def _one_way(these: Detections, others: Detections, conf: float) -> float:
    (these,) = above([these[:_MOST_COMPARED]], conf)
    overlap = box_iou(these.xyxy, others.xyxy) * (these.class_id[:, None] == others.class_id)
    scores = these.confidence[:, None]
    distances = np.square(scores - others.confidence) + np.square(scores * (1 - overlap))
    vanished = np.square(scores)
    return float(np.hstack([distances, vanished]).min(axis=1).sum())
