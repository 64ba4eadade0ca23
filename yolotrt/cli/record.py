"""The `record` command."""

from __future__ import annotations

import argparse
import logging
from contextlib import ExitStack
from pathlib import Path

from yolotrt.cli import options
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError
from yolotrt.media import list_pictures
from yolotrt.media.progress import with_progress
from yolotrt.overwrite import Kind
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.golden import GOLDEN, SNAPSHOT, Golden, read_golden, write_golden
from yolotrt.regression.importing import import_output
from yolotrt.regression.recording import open_model, record, snapshot
from yolotrt.text import counted

RUNTIME_OPTIONS = ("runtime", "device", "batch", "precision", "calibration", "budget")

# A snapshot replaces only a snapshot, since a recording of Darknet may be hard to make again.
_SNAPSHOT = Kind("a snapshot", lambda path: read_golden(path).source == SNAPSHOT)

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
    source.add_argument(
        "--snapshot",
        action="store_true",
        help="record yolotrt's own results, to catch later changes where there is no Darknet",
    )
    parser.add_argument(
        "--own-decoder",
        action="store_true",
        help="let Darknet decode the pictures, which differs unless it was built with OpenCV",
    )
    options.add_overwrite_option(parser)
    options.add_model_options(parser)
    options.add_seed_option(parser)
    options.add_threshold_options(parser)
    options.add_runtime_options(parser)
    parser.set_defaults(runtime=None, device=None)


def run(args: argparse.Namespace) -> int:
    if not args.library:
        options.refuse_unused(args, ["own_decoder"], "is for --library")
    if args.snapshot:
        options.refuse_unused(args, ["batch"], "is not used by record")
    else:
        options.refuse_unused(args, RUNTIME_OPTIONS, "is for --snapshot")
    pictures = list_pictures(args.pictures) if args.pictures or not args.imported else []
    claims = options.claims_from(args, [*args.pictures, *pictures, args.library, args.imported])
    claims.claim(args.output, _SNAPSHOT if args.snapshot else GOLDEN)
    with ExitStack() as stack:
        golden = _record(args, pictures, stack)
    claims.add_inputs(picture.path for picture in golden.pictures)
    write_golden(golden, args.output)
    rows = sum(len(picture.detections) for picture in golden.pictures)
    log.info(
        "Wrote %s: %s above %g in %s, %s",
        args.output,
        counted(rows, "detection"),
        golden.conf,
        counted(len(golden.pictures), "picture"),
        "as a snapshot of yolotrt's own results, not Darknet's"
        if args.snapshot
        else f"from {golden.darknet}'s Darknet",
    )
    if not rows:
        log.warning("With no detections it can catch little; lower --conf or use other pictures.")
    return 0


def _record(args: argparse.Namespace, pictures: list[Path], stack: ExitStack) -> Golden:
    darknet = None if args.library is None else stack.enter_context(Darknet(args.library))
    variant = darknet.variant.name if darknet else args.darknet if args.snapshot else "alexeyab"
    if args.darknet not in (None, variant):
        raise YoloTrtError(
            f"{args.library or args.imported}: is from {variant}'s Darknet, not"
            f" {args.darknet}'s; leave out --darknet"
        )
    model = stack.enter_context(
        open_model(args.model, args.weights, args.names, args.size, variant, args.seed)
    )
    conf, iou, seed = args.conf, args.iou, args.seed
    if args.imported:
        return import_output(args.imported, model, pictures, conf, iou, seed=seed)
    shown = with_progress((picture for picture in pictures), len(pictures))
    if darknet:
        return record(darknet, model, shown, conf, iou, seed=seed, own_decoder=args.own_decoder)
    given = {key: value for key in RUNTIME_OPTIONS if (value := getattr(args, key)) is not None}
    with Detector(model, conf=conf, iou=iou, **given) as detector:
        return snapshot(detector, shown, seed=seed)
