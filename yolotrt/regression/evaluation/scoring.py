"""Runs a detector over a data set and scores it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from yolotrt.detections import Detections
from yolotrt.detector import Detector, threshold
from yolotrt.errors import YoloTrtError, require
from yolotrt.files import PathLike
from yolotrt.media.progress import with_progress
from yolotrt.regression.evaluation.coco_metric import EXTRA, coco_scores
from yolotrt.regression.evaluation.dataset import Dataset, Label, as_detections, as_labels
from yolotrt.regression.evaluation.loading import load_dataset
from yolotrt.regression.evaluation.result import ClassScore, Evaluation
from yolotrt.vision.accuracy import MAP_CONF, MAP_IOU, MAP_THRESH, Matches, match_labels
from yolotrt.vision.darknet_order import DarknetNms


def evaluate(
    detector: Detector,
    data: PathLike | Sequence[PathLike],
    labels: PathLike | None = None,
    *,
    conf: float = MAP_CONF,
    iou: float = MAP_IOU,
    thresh: float | None = None,
    label_names: PathLike | None = None,
    model_labelled: bool = False,
    reference: Detector | None = None,
    progress: bool = False,
) -> Evaluation:
    """Measure the detector's average precision, and count its true and false positives.

    Args:
        data: Pictures, folders, globs, list files, a .data file or a COCO .json file.
        labels: A COCO file or a folder of label files, where they are not in the usual places.
        conf, iou: The thresholds to detect with.
        thresh: The score above which positives are counted. The default is 0.25, or a higher
            `conf`.
        label_names: A names file that says what the label files' class numbers stand for.
        model_labelled: Take the detections of the same model in fp32 for labels, as is done where
            there are none.
        reference: Take this detector's detections for labels, at its own `conf`.
        progress: Show a progress bar on long work.

    Example:
        result = evaluate(detector, "obj.data")
        print(result.ap50, result.counts.recall, result.best.thresh)
    """
    model_labelled |= reference is not None
    dataset = load_dataset(data, detector.names, labels, label_names, model_labelled=model_labelled)
    return score(detector, dataset, conf, iou, thresh, reference, progress)


def score(
    detector: Detector,
    dataset: Dataset,
    conf: float,
    iou: float,
    thresh: float | None = None,
    reference: Detector | None = None,
    progress: bool = False,
) -> Evaluation:
    """`evaluate`, for a data set that is already loaded."""
    require("faster_coco_eval", EXTRA)  # before the pictures are run
    conf, iou = detector.thresholds(conf, iou)
    thresh = threshold("thresh", thresh, max(conf, MAP_THRESH))
    if thresh < conf:
        raise YoloTrtError(f"thresh is {thresh}, but nothing below {conf} is detected; lower conf")
    pictures = [sample.picture for sample in dataset.samples]
    if dataset.origin:
        origin = dataset.origin
        found = detect_all(detector, pictures, conf, iou, progress)
        labels = labels_in_pixels(dataset, found)
        matches = match_dataset(found, labels)
    else:
        truth, origin = _model_labels(detector, reference, pictures, iou, progress)
        found = detect_all(detector, pictures, conf, iou, progress)
        labels = [as_labels(one.clip()) for one in truth]
        matches = match_labels(found, truth)

    coco, darknet = coco_scores(found, labels), matches.average_precision()
    classes = []
    for number in np.flatnonzero(matches.objects).tolist():
        own = matches.of_class(number)
        classes.append(
            ClassScore(
                class_id=number,
                name=dataset.names[number],
                objects=int(matches.objects[number]),
                ap=float(coco.precision[number].mean()),
                ap50=float(coco.precision[number, 0].mean()),
                darknet_ap50=float(darknet.per_class[number]),
                precision=tuple(coco.precision[number, 0].tolist()),
                counts=own.counts(thresh),
                best=own.best_counts(conf),
            )
        )
    return Evaluation(
        detector=detector.description,
        labels=origin,
        model_labelled=not dataset.origin,
        pictures=len(pictures),
        objects=int(matches.objects.sum()),
        conf=conf,
        iou=iou,
        **coco.summary,
        darknet_ap50=darknet.darknet,
        darknet_ap50_labelled=darknet.mean,
        counts=matches.counts(thresh),
        best=matches.best_counts(conf),
        classes=tuple(classes),
    )


def detect_all(
    detector: Detector, pictures: list[Path], conf: float, iou: float, progress: bool
) -> list[Detections]:
    """Each picture's detections, in the order in which `detector map` counts them."""
    nms = DarknetNms(detector.spec, iou)
    results = detector.stream(pictures, conf=conf, iou=nms.detector_iou)
    return list(map(nms, with_progress(results, len(pictures)) if progress else results))


def labels_in_pixels(dataset: Dataset, found: list[Detections]) -> list[list[Label]]:
    """Each picture's labels. The pictures' sizes are known only once they are detected on."""
    pairs = zip(dataset.samples, found, strict=True)
    return [sample.in_pixels(one.width, one.height) for sample, one in pairs]


def match_dataset(found: list[Detections], labels: list[list[Label]], iou: float = 0.5) -> Matches:
    truth, difficult = [], []
    for one, own in zip(found, labels, strict=True):
        truth.append(as_detections([label for label in own if label.counts], one))
        difficult.append(as_detections([label for label in own if label.difficult], one))
    return match_labels(found, truth, iou, difficult)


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
    truth = detect_all(reference, pictures, reference.conf, iou, progress)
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
