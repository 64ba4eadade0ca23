"""`export`: the model as an ONNX file."""

from __future__ import annotations

import logging
from argparse import ArgumentParser, Namespace

from yolotrt.cli.options import add_model_options, add_precision_options, model_files, model_from
from yolotrt.export import check_options, export_onnx
from yolotrt.export.ops import DEFAULT_OPSET, OPSETS
from yolotrt.files import Protected, writing
from yolotrt.loading import choose_precision

log = logging.getLogger("yolotrt")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="FILE.onnx")
    parser.add_argument(
        "--opset",
        type=int,
        default=DEFAULT_OPSET,
        metavar="N",
        help=f"{OPSETS[0]} to {OPSETS[-1]} (default: {DEFAULT_OPSET})",
    )
    parser.add_argument("--batch", default="1", metavar="N|dynamic", help="default: 1")
    parser.add_argument(
        "--end-to-end",
        action="store_true",
        help="take a uint8 picture of any size, and give boxes and scores for your NMS",
    )
    add_model_options(parser)
    add_precision_options(parser)


def run(args: Namespace) -> int:
    batch = int(args.batch) if args.batch.isdecimal() else args.batch
    check_options(args.opset, batch, args.precision, end_to_end=args.end_to_end)
    model = model_from(args)
    Protected(model_files(args, model)).protect(args.output)
    precision = choose_precision(model, args.precision, args.calibration, "auto", 0, args.budget)
    graph = export_onnx(
        model, args.opset, batch, precision.name, precision.scales, end_to_end=args.end_to_end
    )
    with writing(args.output) as file:
        file.write(graph.SerializeToString())
    log.info("Wrote %s: %s, opset %d, %s", args.output, model.spec, args.opset, precision.name)
    return 0
