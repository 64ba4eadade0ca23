"""`download`: fetch or list the weights of built-in models."""

from __future__ import annotations

import argparse
from pathlib import Path

from yolotrt.darknet import catalog
from yolotrt.darknet.model import DEFAULT_MODEL


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="*",
        metavar="MODEL",
        help=f"{', '.join(catalog.BUILT_IN)}; default {DEFAULT_MODEL}",
    )
    parser.add_argument("--model", action="append", default=[], help="the same as MODEL")
    parser.add_argument("--all", action="store_true", help="every built-in model")
    parser.add_argument("--list", action="store_true", help="only show what is on disk, and where")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FOLDER",
        help="where to put the files; default $YOLOTRT_WEIGHTS, else the cache",
    )


def run(args: argparse.Namespace) -> int:
    models = [catalog.built_in(name) for name in args.models + args.model]
    if args.all or (args.list and not models):
        models = list(catalog.BUILT_IN.values())
    for model in models or [catalog.built_in(DEFAULT_MODEL)]:
        found = catalog.find_weights(model.name)
        if args.list:
            print(f"{model.name:<12} {model.size / 1e6:3.0f} MB  {found or 'not on disk'}")
        elif found and not args.output:
            model.check(found)
            print(found)
        else:
            print(catalog.download_weights(model.name, args.output))
    return 0
