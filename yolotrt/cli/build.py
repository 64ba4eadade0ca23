"""`build`: fills the engine cache, or writes a file that detects by itself."""

from __future__ import annotations

import logging
import os
from argparse import ArgumentParser, Namespace

from yolotrt.cli.options import add_model_options, add_runtime_options, model_files, model_from
from yolotrt.detector import check_batch
from yolotrt.errors import YoloTrtError
from yolotrt.files import Protected
from yolotrt.loading import choose_precision
from yolotrt.runtimes import choose_runtime
from yolotrt.runtimes.built import Built

log = logging.getLogger("yolotrt")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="also write a file to give as --model"
    )
    parser.add_argument(
        "--save-calibration", metavar="FILE.json", help="write a file to give as --calibration"
    )
    add_model_options(parser)
    add_runtime_options(parser)


def run(args: Namespace) -> int:
    check_batch(args.batch)
    kind = choose_runtime(args.runtime, args.device, to_run=False)
    model = model_from(args)
    outputs = [path for path in (args.output, args.save_calibration) if path]
    for output in outputs:
        Protected(model_files(args, model)).protect(output)
    if len(set(map(os.path.realpath, outputs))) < len(outputs):
        raise YoloTrtError(f"{args.output}: is also --save-calibration; give each its own file")
    gate_on = "cpu" if kind.name == "cpu" else "auto"  # TensorRT-RTX can build without a GPU
    precision = choose_precision(
        model,
        args.precision,
        args.calibration,
        gate_on,
        args.device,
        args.budget,
        args.save_calibration,
    )
    parts: dict[str, bytes] = {}
    for batch in sorted({1, args.batch or 1}):
        parts |= kind.compile(model, precision, args.device, batch)
    what = f"{model.spec}, runtime {kind.name}, precision {precision.name}"
    if args.output:
        target = kind.target(args.device)
        Built(model.spec, kind.name, precision.name, target, parts).write(args.output)
        log.info("Wrote %s: %s", args.output, what)
    elif kind.name == "cpu":
        log.info("The CPU needs no engine, so nothing was kept; give -o to write a file: %s", what)
    else:
        log.info("The engine is in the cache: %s", what)
    return 0
