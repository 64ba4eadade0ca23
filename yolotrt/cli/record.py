"""The `record` command."""

from __future__ import annotations

import argparse
import logging
from contextlib import ExitStack
from pathlib import Path

from yolotrt.cli import options
from yolotrt.cli.options import model_files
from yolotrt.errors import YoloTrtError
from yolotrt.files import Protected
from yolotrt.media import list_pictures
from yolotrt.media.progress import with_progress
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.golden import write_golden
from yolotrt.regression.recording import import_output, open_model, record
from yolotrt.text import counted, printable

log = logging.getLogger("yolotrt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pictures",
        nargs="*",
        metavar="PICTURE",
        help="a picture, folder, glob or list file; with --import, only if the pictures have moved",
    )
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the golden file")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--library", metavar="FILE", help="the libdarknet.so of pjreddie's or AlexeyAB's Darknet"
    )
    source.add_argument(
        "--import",
        dest="imported",
        type=Path,
        metavar="FILE",
        help="what AlexeyAB's `detector test` wrote with -out or printed with -ext_output",
    )
    parser.add_argument(
        "--own-decoder",
        action="store_true",
        help="let Darknet decode the pictures, which differs unless it was built with OpenCV",
    )
    add_model_options(parser)
    options.add_threshold_options(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """The usual model options, and --seed."""
    options.add_model_options(parser)
    parser.add_argument("--seed", type=int, metavar="N", help="use seeded weights, not a file")


def run(args: argparse.Namespace) -> int:
    pictures = list_pictures(args.pictures) if args.pictures or args.library else []
    with ExitStack() as stack:
        darknet = stack.enter_context(Darknet(args.library)) if args.library else None
        variant = darknet.variant.name if darknet else "alexeyab"
        if args.darknet not in (None, variant):
            raise YoloTrtError(
                f"{args.library or args.imported}: is from {variant}'s Darknet, not"
                f" {args.darknet}'s; leave out --darknet"
            )
        model = stack.enter_context(
            open_model(args.model, args.weights, args.names, args.size, variant, args.seed)
        )
        read = [*args.pictures, *pictures, args.library or args.imported, *model_files(args, model)]
        Protected(read).protect(args.output)
        if darknet:
            shown = with_progress((picture for picture in pictures), len(pictures))
            golden = record(
                darknet,
                model,
                shown,
                args.conf,
                args.iou,
                seed=args.seed,
                own_decoder=args.own_decoder,
            )
        else:
            golden = import_output(
                args.imported, model, pictures, args.conf, args.iou, seed=args.seed
            )
            Protected(picture.path for picture in golden.pictures).protect(args.output)
    write_golden(golden, args.output)
    rows = sum(len(picture.detections) for picture in golden.pictures)
    log.info(
        "Wrote %s: %s above %g in %s, from %s's Darknet",
        printable(args.output),
        counted(rows, "detection"),
        golden.conf,
        counted(len(golden.pictures), "picture"),
        variant,
    )
    if not rows:
        log.warning("With no detections it can catch little; lower --conf or use other pictures.")
    return 0
