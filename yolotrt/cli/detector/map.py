"""`detector map`: average precision and counts on the .data file's `valid` list."""

from __future__ import annotations

from argparse import Namespace

import numpy as np

from yolotrt.cli.detector.common import Project
from yolotrt.detector import threshold
from yolotrt.errors import YoloTrtError
from yolotrt.regression.evaluation.loading import load_project
from yolotrt.regression.evaluation.scoring import detect_all, labels_in_pixels, match_dataset
from yolotrt.text import printable
from yolotrt.vision.accuracy import MAP_CONF, MAP_IOU, MAP_THRESH, Matches

_MOST_POINTS = 100_000
_CLOSING = """
Set -points flag:
 `-points 101` for MS COCO\x20
 `-points 11` for PascalVOC 2007 (uncomment `difficult` in voc.data)\x20
 `-points 0` (AUC) for ImageNet, PascalVOC 2010-2012, your custom dataset"""


def run(args: Namespace) -> int:
    thresh = threshold("-thresh", args.thresh, MAP_THRESH)
    iou, points = threshold("-iou_thresh", args.iou_thresh, 0.5), args.points or 0
    if points and not 2 <= points <= _MOST_POINTS:
        raise YoloTrtError(f"-points is {points}; give 0, or a number from 2 to {_MOST_POINTS:,}")
    project = Project(args)
    dataset = load_project(project.data, project.model.spec.names)
    if not dataset.origin:
        raise YoloTrtError(f"{args.data}: its valid pictures have no labels; add their .txt files")
    with project.detector() as detector:
        print(f"\n calculation mAP (mean average precision)...\n{project.head_lines()}", flush=True)
        pictures = [sample.picture for sample in dataset.samples]
        found = detect_all(detector, pictures, MAP_CONF, MAP_IOU, progress=True)
    matches = match_dataset(found, labels_in_pixels(dataset, found), iou)
    print(_report(matches, dataset.names, thresh, iou, points))
    return 0


def _report(
    matches: Matches, names: tuple[str, ...], thresh: float, iou: float, points: int
) -> str:
    ap, total = matches.average_precision(points), matches.counts(thresh)
    detections, objects = matches.rows["ranked"].sum(), matches.objects.sum()
    lines = [f" detections_count = {detections}, unique_truth_count = {objects}  "]
    for number, (name, area) in enumerate(zip(names, np.nan_to_num(ap.per_class), strict=True)):
        own = matches.of_class(number).counts(thresh)
        lines.append(
            f"class_id = {number}, name = {printable(name)}, ap = {area:.2%}  "
            f" \t (TP = {own.tp}, FP = {own.fp}) "
        )
    # Darknet holds these as float32, which decides how a value such as 0.125 or 0.005 is rounded.
    conf, precision, recall, f1 = np.array([thresh, total.precision, total.recall, total.f1], "f4")
    method = f"{points} Recall-points" if points else "Area-Under-Curve for each unique Recall"
    lines += [
        "",
        f" for conf_thresh = {conf:.2f}, precision = {precision:.2f}, recall = {recall:.2f},"
        f" F1-score = {f1:.2f} ",
        f" for conf_thresh = {conf:.2f}, TP = {total.tp}, FP = {total.fp}, FN = {total.fn},"
        f" average IoU = {100 * total.average_iou:.2f} % ",
        "",
        f" IoU threshold = {100 * iou:2.0f} %, used {method} ",
        f" mean average precision (mAP@{iou:.2f}) = {ap.darknet:f}, or {100 * ap.darknet:.2f} % ",
        _CLOSING,
    ]
    return "\n".join(lines)
