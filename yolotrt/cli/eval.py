"""`eval`: measure mAP."""

from __future__ import annotations

import argparse
import json
import sys

from yolotrt.cli import options
from yolotrt.errors import YoloTrtError
from yolotrt.regression.evaluation.loading import load_dataset
from yolotrt.regression.evaluation.plot import PLOT, plot_format, save_plot
from yolotrt.regression.evaluation.scoring import score
from yolotrt.vision.accuracy import MAP_CONF, MAP_IOU, MAP_THRESH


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
    parser.add_argument(
        "--label-names",
        metavar="FILE",
        help="the names of the label files' class numbers (default: the set's, else the model's)",
    )
    options.add_model_options(parser)
    options.add_runtime_options(parser)
    add = parser.add_argument_group("thresholds, by default those of `detector map`").add_argument
    add("--conf", type=float, default=MAP_CONF, help="least score to detect (%(default)s)")
    add("--iou", "--nms", type=float, default=MAP_IOU, help="overlap for NMS (%(default)s)")
    add("--thresh", type=float, help=f"least score for TP, FP, FN and F1 ({MAP_THRESH})")
    add = parser.add_argument_group("output").add_argument
    add("--format", choices=["text", "json"], default="text", help="default: text")
    add("--plot", metavar="FILE", help="draw the precision-recall curves here")
    add(
        "--min-ap50",
        type=_fraction,
        metavar="AP",
        help="exit with status 1 if COCO's AP50 is below this, given as 0.8 or as 80",
    )
    options.add_overwrite_option(parser)


def run(args: argparse.Namespace) -> int:
    claims = options.claims_from(args, [*args.data, args.labels, args.label_names])
    if args.plot is not None:
        plot_format(args.plot)
        claims.claim(args.plot, PLOT)
    with options.detector_from(args) as detector:
        dataset = load_dataset(
            args.data,
            detector.names,
            args.labels,
            args.label_names,
            model_labelled=args.model_labelled,
        )
        claims.add_inputs([*dataset.files, *(sample.picture for sample in dataset.samples)])
        if args.min_ap50 is not None and not (dataset.origin or args.model_labelled):
            raise YoloTrtError(
                "no label files were found, so --min-ap50 has nothing to check; give --labels, or"
                " --model-labelled to check agreement with fp32"
            )
        result = score(detector, dataset, args.conf, args.iou, args.thresh, progress=True)
    if args.plot is not None:
        save_plot(result, args.plot)
    print(json.dumps(result.to_dict()) if args.format == "json" else result)
    if args.min_ap50 is not None and result.ap50 < args.min_ap50 - 1e-12:
        sys.stdout.flush()
        raise YoloTrtError(
            f"AP50 is {result.ap50:.2%}, below the {args.min_ap50:.2%} of --min-ap50"
        )
    return 0


def _fraction(text: str) -> float:
    """AP is printed as a percentage and saved as a fraction, so people give either."""
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = -1
    if not 0 <= value <= 100:
        raise argparse.ArgumentTypeError(f"{text} is not like 0.8, 80 or 80%")
    return value / 100 if value > 1 or text.endswith("%") else value
