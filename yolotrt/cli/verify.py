"""The `verify` command."""

from __future__ import annotations

import argparse

from yolotrt.cli import options
from yolotrt.darknet.model import namesakes
from yolotrt.errors import YoloTrtError
from yolotrt.files import Protected
from yolotrt.regression import selftest
from yolotrt.regression.golden import Tolerance, read_golden
from yolotrt.regression.junit import write_junit
from yolotrt.regression.verification import verify

_MODEL_OPTIONS = ("model", "weights", "names", "size", "darknet", "pictures")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The model, its size, the Darknet and the thresholds are the golden file's."
    add = parser.add_argument
    add("goldens", nargs="*", metavar="GOLDEN", help="files from `record`; with none, a self-test")
    add("--pictures", metavar="FOLDER", help="where the pictures are, if they have moved")
    add("--junit", metavar="FILE", help="also write the results as JUnit XML")
    add("--all", action="store_true", help="list every difference, not ten a picture")
    for name, default in (("score", Tolerance.score), ("box", Tolerance.pixels)):
        unit = "PIXELS" if name == "box" else "NUMBER"
        add(
            f"--{name}-tolerance",
            type=float,
            default=default,
            metavar=unit,
            help=f"default: {default}",
        )
    options.add_model_options(parser, "the golden file's")
    options.add_runtime_options(parser)
    parser.set_defaults(model=None, conf=None, iou=None)


def run(args: argparse.Namespace) -> int:
    if not args.goldens and (given := [name for name in _MODEL_OPTIONS if getattr(args, name)]):
        raise YoloTrtError(
            f"--{given[0]} needs a golden file, which `yolotrt record` makes; the self-test has"
            " its own models"
        )
    goldens = args.goldens or selftest.GOLDENS
    read = [*goldens, *options.model_files(args)]
    for golden in map(read_golden, goldens):  # a bad file is told before any engine is built
        model = golden.model
        read += [model.cfg, model.weights, *namesakes(model.cfg)]
        read += [each.path for each in golden.pictures]
    if args.junit:
        Protected(read).protect(args.junit)
    results = []
    for path in goldens:
        result = verify(
            path,
            pictures=args.pictures,
            score_tolerance=args.score_tolerance,
            box_tolerance=args.box_tolerance,
            **options.detector_options(args),
        )
        results.append(result)
        print("\n".join(result.lines(None if args.all else 10)), flush=True)
    if args.junit:
        write_junit(results, args.junit)
    return 0 if all(results) else 1
