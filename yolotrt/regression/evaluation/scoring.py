"""Runs a detector over a data set and scores it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from yolotrt.detections import Detections
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike
from yolotrt.media.progress import with_progress
from yolotrt.regression.evaluation.coco_metric import coco_scores, require
from yolotrt.regression.evaluation.dataset import Dataset, as_detections, as_labels
from yolotrt.regression.evaluation.loading import load_dataset
from yolotrt.regression.evaluation.result import ClassScore, Evaluation
from yolotrt.vision.accuracy import MAP_CONF, MAP_IOU, ap50


def evaluate(
    detector: Detector,
    data: PathLike | Sequence[PathLike],
    labels: PathLike | None = None,
    *,
    conf: float = MAP_CONF,
    iou: float = MAP_IOU,
    model_labelled: bool = False,
    reference: Detector | None = None,
    progress: bool = False,
) -> Evaluation:
    """Measure the detector's average precision.

    `data` holds pictures, folders, globs, list files, a .data file or a COCO .json file. `labels`
    is a COCO file or a folder of label files, where they are not in the usual places.

    With no labels, with `model_labelled` or with a `reference`, the labels are what `reference`
    detects at its own `conf`. It is by default the same model in fp32.
    """
    model_labelled |= reference is not None
    dataset = load_dataset(data, detector.names, labels, model_labelled=model_labelled)
    return score(detector, dataset, conf, iou, reference, progress)


def score(
    detector: Detector,
    dataset: Dataset,
    conf: float,
    iou: float,
    reference: Detector | None = None,
    progress: bool = False,
) -> Evaluation:
    """`evaluate`, for a data set that is already loaded."""
    require("faster_coco_eval")
    pictures = [sample.picture for sample in dataset.samples]
    if dataset.origin:
        origin = dataset.origin
        found = _detect(detector, pictures, conf, iou, progress)
        coco_labels = [
            sample.in_pixels(one.width, one.height)
            for sample, one in zip(dataset.samples, found, strict=True)
        ]
        truth = list(map(as_detections, coco_labels, found))
    else:
        truth, origin = _model_labels(detector, reference, pictures, iou, progress)
        found = _detect(detector, pictures, conf, iou, progress)
        coco_labels = [as_labels(one.clip()) for one in truth]

    coco, darknet = coco_scores(found, coco_labels), ap50(found, truth)
    counts = np.bincount(np.concatenate([one.class_id for one in truth]))
    return Evaluation(
        detector=detector.description,
        labels=origin,
        model_labelled=not dataset.origin,
        pictures=len(pictures),
        objects=int(counts.sum()),
        conf=conf,
        iou=iou,
        **coco.summary,
        darknet_ap50=darknet.darknet,
        darknet_ap50_labelled=darknet.mean,
        classes=tuple(
            ClassScore(
                class_id=number,
                name=dataset.names[number],
                objects=int(counts[number]),
                ap=float(coco.precision[number].mean()),
                ap50=float(coco.precision[number, 0].mean()),
                darknet_ap50=float(darknet.per_class[number]),
                precision=tuple(coco.precision[number, 0].tolist()),
            )
            for number in np.flatnonzero(counts).tolist()
        ),
    )


def _detect(
    detector: Detector, pictures: list[Path], conf: float, iou: float, progress: bool
) -> list[Detections]:
    results = detector.stream(pictures, conf=conf, iou=iou)
    return list(with_progress(results, len(pictures)) if progress else results)


def _model_labels(
    detector: Detector, reference: Detector | None, pictures: list[Path], iou: float, progress: bool
) -> tuple[list[Detections], str]:
    """The reference's detections, and words for them."""
    if reference is None:
        with _in_fp32(detector) as own:
            return _model_labels(detector, own, pictures, iou, progress)
    if reference.names != detector.names:
        raise YoloTrtError(
            f"{reference.spec.name} cannot label pictures for {detector.spec.name}, as their class"
            " names differ; give both the same names"
        )
    truth = _detect(reference, pictures, reference.conf, iou, progress)
    if not any(map(len, truth)):
        raise YoloTrtError(
            f"{reference.spec.name} finds no object above {reference.conf:g} in these pictures, so"
            " there is nothing to score against; give labels or other pictures"
        )
    return truth, (
        f"model-labelled: {reference.spec.name} in {reference.precision} on {reference.runtime},"
        f" above {reference.conf:g}"
    )


def _in_fp32(detector: Detector) -> Detector:
    if detector.model is None:
        raise YoloTrtError(
            f"{detector.spec.name}: a built file holds no fp32 model to stand in for labels; give"
            " labels, or the cfg and weights with --precision"
        )
    # A runtime in fp32 is held against the CPU, since against itself it could only score 100.
    runtime = "cpu" if detector.precision == "fp32" else detector.runtime
    return Detector(detector.model, runtime=runtime, device=detector.device)
