"""`build`: fills the engine cache, or writes a file that detects by itself."""

from __future__ import annotations

import logging
from argparse import ArgumentParser, Namespace

from yolotrt.cli import options
from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision
from yolotrt.detector import check_batch
from yolotrt.errors import YoloTrtError
from yolotrt.loading import check_int8_options, choose_precision
from yolotrt.media import find_sources
from yolotrt.overwrite import Kind
from yolotrt.quantization import calibrate
from yolotrt.quantization.calibration import CALIBRATION, is_saved
from yolotrt.runtimes import choose_runtime
from yolotrt.runtimes.archive import read_archive
from yolotrt.runtimes.built import Built

log = logging.getLogger("yolotrt")

BUILT = Kind("a built file", lambda path: "spec" in read_archive(path, parts=False)[0])


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="also write a file to give as --model"
    )
    parser.add_argument(
        "--save-calibration", metavar="FILE.json", help="write a file to give as --calibration"
    )
    options.add_overwrite_option(parser)
    options.add_model_options(parser)
    options.add_runtime_options(parser)


def run(args: Namespace) -> int:
    check_batch(args.batch)
    check_int8_options(
        args.precision,
        calibration=args.calibration,
        budget=args.budget,
        save_calibration=args.save_calibration,
    )
    if args.save_calibration and not args.save_calibration.lower().endswith(".json"):
        raise YoloTrtError(
            f"{args.save_calibration}: a calibration is JSON; give a name that ends in .json"
        )
    model = options.model_from(args)
    kind = choose_runtime(args.runtime, args.device, model, args.precision, to_run=False)
    calibrating = args.calibration and not is_saved(args.calibration)
    pictures = find_sources(args.calibration, lambda _: None) if calibrating else []
    claims = options.claims_from(args, [one.target for one in pictures if one.is_file], model)
    claims.claim(args.output, BUILT)
    claims.claim(args.save_calibration, CALIBRATION)

    batches = sorted({1, args.batch or 1})
    gate_on = "cpu" if kind.name == "cpu" else "auto"  # TensorRT-RTX can build without a GPU
    parts: dict[str, bytes] = {}
    for batch, precision in zip(batches, _precisions(args, model, gate_on, batches), strict=True):
        # A part that differs from the narrower batch's goes into a folder of its own.
        for name, data in kind.compile(model, precision, args.device, batch).items():
            parts[name if parts.get(name, data) == data else f"{batch}/{name}"] = data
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


def _precisions(args: Namespace, model: Model, runtime: str, batches: list[int]) -> list[Precision]:
    """One for each batch size. For the cache, they are those that a `Detector` would choose."""
    given = (args.calibration, runtime, args.device, args.budget)
    if args.calibration is None or not (args.output or args.save_calibration):
        return [choose_precision(model, args.precision, *given, batch) for batch in batches]
    # A saved calibration never faces the gate again, so it must also suit the widest engine.
    widest = [None] if args.save_calibration and not args.batch else []
    found = calibrate(model, *given, (*batches, *widest))
    if args.save_calibration:
        found.save(args.save_calibration)
        log.info("Wrote the calibration to %s", args.save_calibration)
    return [Precision("int8", found.scales)] * len(batches)
