"""What the accuracy gate scores against: fp32's detections on the held-out pictures."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from typing import NamedTuple

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.quantization.pictures import Views, distinct, split
from yolotrt.quantization.scoring import above, detect
from yolotrt.runtimes import cache
from yolotrt.runtimes.base import Parts
from yolotrt.vision.pictures import Picture

MIN_LABELS = 20

_FEW_PICTURES = 50
_PART = "labels.json"

log = logging.getLogger("yolotrt")


class Labelled(NamedTuple):
    calibrating: Views
    held_out: Views
    labels: list[Detections]
    """One for each held-out view."""


def label(model: Model, pictures: Mapping[str, Picture], method: int) -> Labelled:
    """Splits and labels `pictures`, which are given by their hashes.

    The outcome is cached, since it is slow to make and the same for every engine and budget.
    """
    grey = model.spec.channels == 1

    def make() -> Parts:
        hashes = distinct(pictures)
        calibrating, held_out = split([pictures[name] for name in hashes], grey)
        counts = len(calibrating.pictures), len(held_out.pictures)
        log.info("INT8: %d pictures calibrate and %d are held out. This happens once.", *counts)
        labels = [
            (
                one.xyxy.tolist(),
                one.confidence.tolist(),
                one.class_id.tolist(),
                one.width,
                one.height,
            )
            for one in detect_labels(model, held_out)
        ]
        if sum(counts) < _FEW_PICTURES:
            log.warning("%d pictures give INT8 only a rough check; 200 are better", sum(counts))
        return {_PART: json.dumps([hashes, labels]).encode()}

    key = {"kind": "labels", **cache.model_key(model), "pictures": list(pictures), "method": method}
    hashes, rows = json.loads(cache.cached(key, f"{model.spec}, labels for int8", make)[_PART])
    labels = [
        Detections(xyxy, scores, classes, model.spec.names, width, height)
        for xyxy, scores, classes, width, height in rows
    ]
    return Labelled(*split([pictures[name] for name in hashes], grey), labels)


def detect_labels(model: Model, held_out: Views) -> list[Detections]:
    """Too few objects are refused, since INT8 could then pass by finding nothing."""
    conf = model.variant.conf
    labels = above(detect(model, Precision(), held_out.shown("Labelling"), conf), conf)
    if (count := sum(map(len, labels))) < MIN_LABELS:
        raise YoloTrtError(
            f"int8 cannot be checked: in fp32, {model.name} finds {count} objects in"
            f" {len(held_out)} views of the {len(held_out.pictures)} held-out pictures, and"
            f" {MIN_LABELS} are needed; give --calibration pictures of what it detects"
        )
    return labels
