"""`eval`: measure mAP."""

from __future__ import annotations

import argparse
import json

from yolotrt.cli import options
from yolotrt.files import Protected
from yolotrt.regression.evaluation.loading import load_dataset
from yolotrt.regression.evaluation.plot import plot_format, save_plot
from yolotrt.regression.evaluation.scoring import score
from yolotrt.vision.accuracy import MAP_CONF, MAP_IOU


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        nargs="+",
        metavar="DATA",
        help="pictures, a folder, a glob, a list file, a .data file or a COCO .json file",
    )
    labels = parser.add_mutually_exclusive_group().add_argument
    labels("--labels", metavar="PATH", help="a COCO .json file, or a folder of label files")
    labels(
        "--model-labelled",
        action="store_true",
        help="score against the fp32 detections, as is done where there are no labels",
    )
    options.add_model_options(parser)
    options.add_runtime_options(parser)
    add = parser.add_argument_group("thresholds, by default those of `detector map`").add_argument
    add("--conf", "--thresh", type=float, default=MAP_CONF, help="least score (%(default)s)")
    add("--iou", "--nms", type=float, default=MAP_IOU, help="overlap for NMS (%(default)s)")
    parser.add_argument("--format", choices=["text", "json"], default="text", help="default: text")
    parser.add_argument("--plot", metavar="FILE", help="draw the precision-recall curves here")


def run(args: argparse.Namespace) -> int:
    if args.plot:
        plot_format(args.plot)
    with options.detector_from(args) as detector:
        dataset = load_dataset(
            args.data, detector.names, args.labels, model_labelled=args.model_labelled
        )
        if args.plot:
            Protected(sample.picture for sample in dataset.samples).protect(args.plot)
        result = score(detector, dataset, args.conf, args.iou, progress=True)
    print(json.dumps(result.to_dict()) if args.format == "json" else result)
    if args.plot:
        save_plot(result, args.plot)
    return 0
