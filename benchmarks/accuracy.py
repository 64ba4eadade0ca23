"""How far fp16 and int8 move the detections from fp32's (model-labelled), on photographs.

The score is on fresh crops of the photographs that calibration holds out. Run it from the root of
a checkout as `python -m benchmarks.accuracy PHOTOS`.
"""

from __future__ import annotations

import argparse
import io
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, redirect_stdout, suppress
from dataclasses import replace
from itertools import product

import numpy as np
from yolotrt.streaming import Stream

from yolotrt import Detections, YoloTrtError
from yolotrt.darknet.model import Model, load_model
from yolotrt.darknet.precision import Precision, Scales
from yolotrt.quantization import find_scales, ranges
from yolotrt.quantization.pictures import Views, sample, split
from yolotrt.quantization.scoring import above, ap50_loss
from yolotrt.regression.evaluation.coco_metric import coco_scores
from yolotrt.regression.evaluation.dataset import as_labels
from yolotrt.runtimes import RUNTIMES, choose_runtime, open_runtime
from yolotrt.vision.accuracy import MAP_CONF, MAP_IOU, ap50, box_iou
from yolotrt.vision.postprocess import Postprocessor

Runs = list[tuple[Precision, Views]]

COLUMNS = ("AP50", "mAP", "Gate's loss", "Score shift: mean, most", "Corner shift, px: mean, most")


def shifts(found: Sequence[Detections], labels: Sequence[Detections]) -> np.ndarray:
    """For each label, the change of score and of the furthest corner, to its box before NMS."""
    rows = []
    for boxes, truth in zip(found, labels, strict=True):
        for label in truth:
            same = boxes[boxes.class_id == label.class_id[0]]
            overlap = box_iou(label.xyxy, same.xyxy)[0]
            if not (overlap > 0.5).any():
                rows.append((label.confidence[0], np.nan))
                continue
            # Neighbouring cells predict nearly the same box, so the score helps to find its own.
            twin = same[np.argmax(overlap - abs(same.confidence - label.confidence))]
            score = abs(twin.confidence - label.confidence)[0]
            rows.append((score, np.abs(twin.xyxy - label.xyxy).max()))
    return np.array(rows)


def coco_map(found: Sequence[Detections], labels: Sequence[Detections]) -> str:
    with suppress(YoloTrtError):
        scores = coco_scores(found, [as_labels(one.clip()) for one in labels])
        return f"{100 * scores.summary['ap']:.1f}"
    return "needs the eval extra"


def detections(
    model: Model, runs: Runs, conf: float, iou: float, runtime: str, batch: int = 1
) -> list[Detections]:
    post, found = Postprocessor(model.spec), []
    for precision, views in runs:
        with closing(open_runtime(choose_runtime(runtime), model, precision, 0)) as opened:
            stream = Stream(
                opened,
                post.logit_threshold(conf),
                lambda candidates: post(candidates, conf, iou),
                batch,
            )
            found += stream.results(views)
    return found


def measure(
    model: Model, runs: Runs, runtime: str, batch: int, labels: Sequence[Detections]
) -> list[str]:
    found, unsuppressed = (
        detections(model, runs, MAP_CONF, iou, runtime, batch) for iou in (MAP_IOU, 1)
    )
    scores, corners = shifts(unsuppressed, labels).T
    return [
        f"{100 * ap50(found, labels).mean:.1f}",
        coco_map(found, labels),
        f"{ap50_loss(above(found, model.variant.conf / 2), labels):.2f}",
        f"{scores.mean():.4f}, {scores.max():.4f}",
        f"{np.nanmean(corners):.2f}, {np.nanmax(corners):.2f}",
    ]


def least_squares(counts: np.ndarray) -> float:
    values, counts = ranges.MAGNITUDES[counts > 0], counts[counts > 0]
    limits = values[-1] * np.geomspace(1 / 16, 1, 200)[:, None]
    rounding = np.minimum((limits / 127) ** 2 / 12, values**2)
    errors = np.maximum(rounding, (values - limits).clip(0) ** 2)
    return float(limits[np.argmin(errors @ counts), 0])


def range_methods(model: Model, views: Views) -> Iterator[tuple[str, Precision]]:
    """INT8 with no layer kept, by each way of choosing ranges."""
    from onnxruntime.quantization.calibrate import HistogramCollector

    counts = ranges.histograms(model, views)
    methods = {
        f"percentile {percent}": [ranges.percentile(row, percent) for row in counts]
        for percent in (100, ranges.PERCENTILE, 99.99)
    }
    methods["least squared error"] = list(map(least_squares, counts))
    entropy = HistogramCollector("entropy", True, 2048, 255, 100, "same")
    with redirect_stdout(io.StringIO()):
        for outputs in ranges.layer_outputs(model, views):
            entropy.collect(dict(enumerate(outputs)))
        found = entropy.compute_collection_result().values()
    methods["entropy (ONNX Runtime's)"] = [max(-low, high) for low, high, *_ in found]
    for name, values in methods.items():
        yield name, Precision("int8", Scales(dict(enumerate(map(float, values)))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", help="a folder, glob or list file")
    parser.add_argument("--models", nargs="+", default=["yolov3-tiny", "yolov4-tiny"])
    parser.add_argument("--runtime", choices=RUNTIMES, default="auto")
    parser.add_argument("--batches", nargs="+", type=int, default=[1])
    parser.add_argument("--ranges", action="store_true", help="compare ways of choosing ranges")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("yolotrt").setLevel(logging.INFO)
    runtime = choose_runtime(args.runtime).name

    for model in map(load_model, args.models):
        calibrating, held_out = split(sample(args.photographs), model.spec.channels == 1)
        rows: dict[str, Runs] = defaultdict(list)
        if args.ranges:  # each side in turn calibrates for the other
            scored = [Views.about(48, side.pictures, side.grey) for side in (held_out, calibrating)]
            for other, views in zip(reversed(scored), scored, strict=True):
                source = Views.about(len(calibrating), other.pictures, other.grey)
                for name, precision in range_methods(model, source):
                    rows[name].append((precision, views))
        else:
            scored = [replace(held_out, seed=1)]
            scales = find_scales(model, args.photographs, runtime)
            rows["fp16"] = [(Precision("fp16"), scored[0])]
            rows[f"int8, {len(scales.kept)} kept"] = [(Precision("int8", scales), scored[0])]
        in_fp32 = [(Precision(), views) for views in scored]
        labels = detections(model, in_fp32, model.variant.conf, MAP_IOU, "cpu")
        print(
            f"\n{model.spec}, runtime {runtime}: {sum(map(len, labels))} model-labelled objects in"
            f" {len(labels)} views of {sum(len(views.pictures) for views in scored)} photographs\n"
        )
        print("| |", " | ".join(COLUMNS), "|\n" + "|---" * (len(COLUMNS) + 1) + "|")
        for (name, runs), batch in product(rows.items(), args.batches):
            cells = measure(model, runs, runtime, batch, labels)
            print(f"| {name}, batch {batch} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
