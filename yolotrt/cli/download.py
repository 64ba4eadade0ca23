"""`download`: fetch or list the weights of built-in models."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from yolotrt.darknet import catalog
from yolotrt.darknet.download import download
from yolotrt.darknet.model import DEFAULT_MODEL
from yolotrt.files import sha256
from yolotrt.text import printable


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
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a file that is not the official one"
    )


def run(args: argparse.Namespace) -> int:
    models = [catalog.built_in(name) for name in args.models + args.model]
    if args.all or (args.list and not models):
        models = list(catalog.BUILT_IN.values())
    for model in models or [catalog.built_in(DEFAULT_MODEL)]:
        found = catalog.find_weights(model.name)
        if args.list:
            place = printable(found or "not on disk")
            print(f"{model.name:<12} {model.size / 1e6:3.0f} MB  {place}")
            continue
        path = args.output / model.filename if args.output else found
        if not (path and path.exists()):
            path = catalog.download_weights(model.name, args.output)
        elif args.overwrite and sha256(path) != model.sha256:
            _replace(path, model)
        else:
            model.check(path)
        print(printable(path))
    return 0


def _replace(path: Path, model: catalog.BuiltIn) -> None:
    """The old file stays until the official one is whole."""
    official = path.with_name(f"{path.name}.official")
    download(model.urls, official, model.size, model.sha256)
    os.replace(official, path)
