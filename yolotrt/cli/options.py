"""The options that several commands share."""

from __future__ import annotations

import logging
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from itertools import chain
from typing import Any

from yolotrt.darknet.catalog import BUILT_IN, find_weights
from yolotrt.darknet.formats.data_file import DataFile, is_data_file
from yolotrt.darknet.model import DEFAULT_MODEL, Model, load_model, namesakes
from yolotrt.darknet.precision import PRECISIONS
from yolotrt.darknet.variants import VARIANTS
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike
from yolotrt.overwrite import Claims
from yolotrt.runtimes import RUNTIMES

_MODEL = ("model", "weights", "names", "size", "darknet")
_PRECISION = ("precision", "calibration", "budget")
_RUN = ("runtime", *_PRECISION, "device", "batch", "conf", "iou", "classes")

log = logging.getLogger("yolotrt")


def add_model_options(parser: ArgumentParser, default: str = DEFAULT_MODEL) -> None:
    """`--model` is None if it is not given, so that an error can say that it defaulted."""
    add = parser.add_argument_group("model").add_argument
    add(
        "--model",
        help=f"a cfg, a file that `build` wrote, or one of {', '.join(BUILT_IN)}"
        f" (default: {default})",
    )
    add("--weights", metavar="FILE", help="default: the built-in model's, or the cfg's namesake")
    add("--names", metavar="FILE", help="class names, as a .names or .data file")
    add("--size", help="network input, as 608 or 544x288 (default: the cfg's)")
    add("--darknet", choices=VARIANTS, help="the Darknet to match (default: as the files suggest)")


def add_seed_option(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, metavar="N", help="use seeded weights, not a file")


def add_precision_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("precision").add_argument
    add("--precision", choices=PRECISIONS, help="default: fp32")
    add(
        "--calibration",
        metavar="PICTURES",
        help="for int8: a folder, glob or list of pictures, a .data file, a video, or a saved"
        " calibration file",
    )
    add(
        "--budget",
        type=float,
        metavar="POINTS",
        help="the AP50 that int8 may lose against fp32 on held-out pictures (default: 1)",
    )


def add_runtime_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("runtime").add_argument
    add("--runtime", choices=RUNTIMES, default="auto", help="default: the GPU if it can run")
    add("--device", type=int, default=0, metavar="N", help="which GPU (default: 0)")
    add(
        "--batch",
        type=int,
        metavar="N",
        help="pictures in one run on the GPU (default: 1, or up to 32 for long inputs)",
    )
    add_precision_options(parser)


def add_threshold_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("thresholds").add_argument
    add("--conf", "--thresh", type=float, help="least score (default: Darknet's, 0.5 or 0.25)")
    add("--iou", "--nms", type=float, help="overlap above which NMS removes a box (default: 0.45)")


def add_classes_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--classes", action="extend", type=_classes, metavar="A,B", help="names or numbers to keep"
    )


def add_overwrite_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace files that are not earlier outputs of the same kind; inputs are always kept",
    )


def refuse_unused(args: Namespace, names: Iterable[str], reason: str) -> None:
    """Fail if one of these options was given. `reason` follows its name in the message."""
    for name in names:
        if (value := getattr(args, name)) is not None and value is not False:
            raise YoloTrtError(f"--{name.replace('_', '-')} {reason}; leave it out")


def model_from(args: Namespace) -> Model:
    return load_model(*(getattr(args, name) for name in _MODEL))


def model_files(args: Namespace, model: Model | None = None) -> list[PathLike]:
    """The files that the options name or imply, which no output may replace."""
    cfg = model.cfg if model else args.model
    paths = [cfg, *namesakes(cfg or ""), model.weights if model else args.weights, args.names]
    if built_in := BUILT_IN.get(name := str(cfg or DEFAULT_MODEL)):
        paths += [built_in.cfg, built_in.names, find_weights(name)]
    return with_data_files(filter(None, (*paths, getattr(args, "calibration", None))))


def with_data_files(paths: Iterable[PathLike]) -> list[PathLike]:
    """The paths, and the lists and names file of any .data file among them."""
    files: list[PathLike] = []
    for path in paths:
        files += DataFile(path).files() if is_data_file(path) and os.path.isfile(path) else [path]
    return files


def claims_from(
    args: Namespace, inputs: Iterable[PathLike | None] = (), model: Model | None = None
) -> Claims:
    """The guard of a command's outputs. It protects `inputs` and the model's files."""
    return Claims(chain(model_files(args, model), inputs), overwrite=args.overwrite)


def detector_options(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in (*_MODEL, *_RUN) if hasattr(args, name)}


def detector_from(args: Namespace) -> Detector:
    detector = Detector(**detector_options(args))
    log.info("%s", detector.description)
    return detector


def count(text: str) -> int:
    """The type of an option that takes a whole number above 0."""
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def _classes(text: str) -> list[str]:
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise ArgumentTypeError("give class names or numbers, with commas between")
    return names
