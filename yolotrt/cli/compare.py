"""The `compare` command."""

from __future__ import annotations

import argparse
import os
import re
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from yolotrt.cli import options
from yolotrt.cli.options import model_files
from yolotrt.cli.record import add_model_options
from yolotrt.darknet.model import Model
from yolotrt.errors import YoloTrtError
from yolotrt.files import Protected
from yolotrt.regression.comparison.dumps import SUFFIXES, DumpSide
from yolotrt.regression.comparison.report import write_dump, write_report
from yolotrt.regression.comparison.sides import DarknetSide, Side, YoloTrtSide
from yolotrt.regression.comparison.stages import compare
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.recording import open_model
from yolotrt.runtimes import RUNTIMES
from yolotrt.vision.pictures import read_picture

_RUNTIME = re.compile(f"({'|'.join(RUNTIMES)})(?::(.+))?")
_LIBRARY = re.compile(r".*\.so(\.\d+)*", re.DOTALL)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With one SIDE, the other is yolotrt under --runtime and --precision, or on the CPU if"
        " SIDE is a runtime. The exit status is 1 if a stage departs."
    )
    add = parser.add_argument
    add("picture", type=Path, metavar="PICTURE")
    add(
        "sides",
        nargs="*",
        metavar="SIDE",
        help="the reference, then the other: a libdarknet.so; cpu, tensorrt or tensorrt:fp16; or"
        " your own input, heads or layers, as .npy files, one .npz or a folder",
    )
    add("--report", metavar="FILE.html", help="write a page with boxes, inputs and error by layer")
    add("--dump", metavar="NAME", help="save the reference's network input as NAME.npy and .png")
    add_model_options(parser)
    add("--other-model", metavar="CFG", help="the other side's cfg, if it has its own")
    add("--other-weights", metavar="FILE", help="the other side's weights, if it has its own")
    options.add_runtime_options(parser)
    options.add_threshold_options(parser)


def run(args: argparse.Namespace) -> int:
    read_picture(args.picture)  # a bad picture is told before any download or build
    stem = re.sub(r"\.(npy|png)$", "", args.dump or "")
    dumps = [f"{stem}.npy", f"{stem}.png"] if args.dump else []
    with ExitStack() as stack:
        reference, other = _sides(args, stack)
        read = [args.picture, *args.sides, *model_files(args, reference.model)]
        read += [*model_files(args, other.model), *reference.files, *other.files]
        inputs = Protected(read)
        for path in filter(None, [args.report, *dumps]):
            inputs.protect(path)
        comparison = compare(args.picture, reference, other, args.conf, args.iou)
    print(comparison)
    if args.report:
        write_report(comparison, args.report)
    if dumps:
        if (tensor := comparison.outcomes[0].input) is None:
            raise YoloTrtError(f"{reference.label}: has no network input to dump; swap the sides")
        write_dump(tensor, *map(Path, dumps))
    return 1 if comparison.departure else 0


def _words(args: argparse.Namespace) -> list[list[str]]:
    """The two sides' words, the reference first. Neighbouring .npy files are one side."""
    sides: list[list[str]] = []
    for is_array, group in groupby(args.sides, lambda word: word.lower().endswith(".npy")):
        words = list(group)
        sides += [words] if is_array else [[word] for word in words]
    ours = [args.runtime]
    if len(sides) > 2:
        raise YoloTrtError(f"compare takes one picture and two sides, not {len(sides)} sides")
    if len(sides) == 2:
        return sides
    if not sides or _RUNTIME.fullmatch(sides[0][0]):
        return [["cpu:fp32"], *(sides or [ours])]
    return [sides[0], ours] if _LIBRARY.fullmatch(sides[0][0]) else [ours, sides[0]]


def _sides(args: argparse.Namespace, stack: ExitStack) -> list[Side]:
    words = _words(args)
    darknets = [
        stack.enter_context(Darknet(first)) if _LIBRARY.fullmatch(first) else None
        for first, *_ in words
    ]
    variant = args.darknet or next((each.variant.name for each in darknets if each), None)
    sides: list[Side] = []
    for (first, *more), darknet in zip(words, darknets, strict=True):
        model = _model(args, stack, darknet.variant.name if darknet else variant, sides)
        if darknet:
            sides.append(DarknetSide(darknet, model))
        elif chosen := _RUNTIME.fullmatch(first):
            # --precision goes to a runtime that names none, unless it is another's reference.
            against_runtime = not sides and _RUNTIME.fullmatch(words[1][0])
            precision = chosen[2] or ("fp32" if against_runtime else args.precision)
            int8 = (args.calibration, args.budget) if precision == "int8" else ()
            sides.append(YoloTrtSide(model, chosen[1], precision, args.device, *int8))
        elif first.lower().endswith(SUFFIXES) or os.path.isdir(first):
            picture = read_picture(args.picture, grey=model.spec.channels == 1)
            rest = YoloTrtSide(model, args.runtime, device=args.device)
            sides.append(DumpSide([*map(Path, (first, *more))], picture, rest))
        else:
            raise YoloTrtError(
                f"{first}: is no side to compare; give a libdarknet.so, cpu, tensorrt,"
                " tensorrt:fp16, or .npy files"
            )
    return sides


def _model(
    args: argparse.Namespace, stack: ExitStack, variant: str | None, earlier: list[Side]
) -> Model:
    cfg, weights, seed = args.model, args.weights, args.seed
    if earlier:
        reference = earlier[0].model
        cfg, weights, seed = args.other_model or cfg, args.other_weights or reference.weights, None
        variant = variant or reference.variant.name
    return stack.enter_context(open_model(cfg, weights, args.names, args.size, variant, seed))
