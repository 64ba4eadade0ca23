"""`detector`: the command line of AlexeyAB's Darknet, with its printed lines and its files."""

from __future__ import annotations

import argparse
import importlib
import logging
from typing import Any, NamedTuple

from yolotrt.cli import options
from yolotrt.darknet.variants import VARIANTS
from yolotrt.errors import YoloTrtError

log = logging.getLogger("yolotrt")

_MODES = ("test", "demo", "map", "valid")


class _Flag(NamedTuple):
    modes: str
    """Those in which it has an effect. Darknet takes it in the others too, and ignores it."""
    help: str
    type: type | None = None
    """None for a switch."""


_FLAGS = {
    "-thresh": _Flag("test demo map", "least score (default: 0.25)", float),
    "-dont_show": _Flag("test demo map valid", "open no window"),
    "-ext_output": _Flag("test demo", "print each detection's box"),
    "-out": _Flag("test demo valid", "a JSON file of the results; for valid, their name", str),
    "-json_file_output": _Flag("demo", "the same as -out", str),
    "-save_labels": _Flag("test", "write a label file for each picture"),
    "-letter_box": _Flag("test demo", "keep the proportions of the picture"),
    "-out_filename": _Flag("demo", "save the video with its boxes", str),
    "-prefix": _Flag("demo", "save each frame as PREFIX_00000001.jpg and so on", str),
    "-dontdraw_bbox": _Flag("demo", "neither draw nor print the boxes"),
    "-time_limit_sec": _Flag("demo", "stop after this long", int),
    "-c": _Flag("demo", "the camera, if there is no source (default: 0)", int),
    "-iou_thresh": _Flag("map", "the IoU above which a detection is right (default: 0.5)", float),
    "-points": _Flag("map", "recalls to sample, such as 11 or 101 (default: 0, for all)", int),
}
_REFUSED = {
    "-mjpeg_port -json_port -http_post_host": "leave it out, or see `yolotrt serve`",
    "-benchmark -benchmark_layers": "use `yolotrt bench`",
    "-s -avgframes": "leave it out, since every frame is shown with its own boxes",
    "-hier": "leave it out, since it is for YOLO9000's class tree",
    "-gpus": "choose one GPU with -i",
    "-map -clear -chart -mAP_epochs -show -show_imgs -num_of_clusters -width -height": (
        "leave it out, since it is for training"
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("mode", choices=_MODES)
    add("data", metavar="DATA", help="the .data file")
    add("model", metavar="CFG")
    add("weights", metavar="WEIGHTS")
    source = add(
        "source",
        metavar="[SOURCE]",
        help="test: a picture (default: paths on standard input); demo: a video or a URL",
    )
    # With nargs="?", argparse would not take the source after a flag, where people often put it.
    source.required = False

    add = parser.add_argument_group("Darknet's flags").add_argument
    for name, flag in _FLAGS.items():
        form: Any = {"type": flag.type} if flag.type else {"action": "store_const", "const": True}
        add(name, help=f"{flag.modes.replace(' ', ', ')}: {flag.help}", **form)
    add("-i", dest="device", type=int, default=0, metavar="N", help="which GPU; ignored on the CPU")
    add("-nogpu", dest="runtime", action="store_const", const="cpu", help="run on the CPU")
    for names, remedy in _REFUSED.items():
        add(*names.split(), action=_Refuse, nargs=0, const=remedy, help=argparse.SUPPRESS)

    parser.add_argument(
        "--darknet", choices=VARIANTS, default="alexeyab", help="the fork to match (%(default)s)"
    )
    options.add_runtime_options(parser)
    options.add_overwrite_option(parser)
    parser.set_defaults(runtime="auto")


def run(args: argparse.Namespace) -> int:
    for name, flag in _FLAGS.items():
        if getattr(args, name[1:]) is not None and args.mode not in flag.modes.split():
            log.warning("%s has no effect on `detector %s`, as in Darknet", name, args.mode)
    if args.source is not None and args.mode in ("map", "valid"):
        raise YoloTrtError(
            f"{args.source}: `detector {args.mode}` takes its pictures from the valid list of"
            f" {args.data}; leave this out"
        )
    status: int = importlib.import_module(f"{__name__}.{args.mode}").run(args)
    return status


class _Refuse(argparse.Action):
    def __call__(self, parser: Any, args: Any, values: Any, option: str | None = None) -> None:
        parser.error(f"{option} is not supported; {self.const}")
