"""`export`: the model as an ONNX file."""

from __future__ import annotations

import logging
from argparse import ArgumentParser, Namespace
from typing import Any

from yolotrt.cli import options
from yolotrt.export import EXPORT, check_end_to_end, check_options, export_onnx
from yolotrt.export.ops import DEFAULT_OPSET, OPSETS
from yolotrt.files import writing
from yolotrt.loading import choose_precision

log = logging.getLogger("yolotrt")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="FILE.onnx")
    options.add_overwrite_option(parser)
    add(
        "--opset",
        type=int,
        default=DEFAULT_OPSET,
        metavar="N",
        help=f"{OPSETS[0]} to {OPSETS[-1]} (default: {DEFAULT_OPSET})",
    )
    add("--batch", default="1", metavar="N|dynamic", help="default: 1")
    add(
        "--end-to-end",
        action="store_true",
        help="take a uint8 picture of any size, and give every box and its scores",
    )
    add("--nms", action="store_true", help="with --end-to-end, give the final detections")
    add("--conf", type=float, help="for --nms: least score (default: Darknet's, 0.5 or 0.25)")
    add("--iou", type=float, help="for --nms: overlap above which a box is removed (default: 0.45)")
    options.add_model_options(parser)
    options.add_precision_options(parser)


def run(args: Namespace) -> int:
    batch = int(args.batch) if args.batch.isdecimal() else args.batch
    ends: dict[str, Any] = {key: getattr(args, key) for key in ("end_to_end", "nms", "conf", "iou")}
    check_options(args.opset, batch, args.precision, **ends)
    model = options.model_from(args)
    if args.end_to_end:
        check_end_to_end(model.spec)  # before a calibration
    options.claims_from(args, model=model).claim(args.output, EXPORT)
    precision = choose_precision(model, args.precision, args.calibration, "auto", 0, args.budget)
    graph = export_onnx(model, args.opset, batch, precision.name, precision.scales, **ends)
    with writing(args.output) as file:
        file.write(graph.SerializeToString())
    log.info("Wrote %s: %s, opset %d, %s", args.output, model.spec, args.opset, precision.name)
    return 0
