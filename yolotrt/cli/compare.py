"""The `compare` command."""

from __future__ import annotations

import argparse
import logging
import os
import re
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from yolotrt.cli import options
from yolotrt.darknet.model import Model
from yolotrt.errors import YoloTrtError
from yolotrt.regression.comparison.dumps import SUFFIXES, DumpSide
from yolotrt.regression.comparison.report import (
    DUMP_ARRAY,
    DUMP_PICTURE,
    REPORT,
    write_dump,
    write_report,
)
from yolotrt.regression.comparison.sides import DarknetSide, Side, YoloTrtSide
from yolotrt.regression.comparison.stages import compare
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.recording import open_model
from yolotrt.runtimes import RUNTIMES
from yolotrt.vision.pictures import read_picture

_RUNTIME = re.compile(f"({'|'.join(RUNTIMES)})(?::(.+))?")
_LIBRARY = re.compile(r".*\.(so(\.\d+)*|dylib|dll)", re.DOTALL | re.IGNORECASE)
_SIDES = (
    f"a libdarknet.so; a runtime ({', '.join(RUNTIMES)}), with or without a precision as in"
    " tensorrt:fp16; or your own arrays, as .npy files, one .npz or a folder"
)

log = logging.getLogger("yolotrt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With one SIDE, the other is yolotrt under --runtime and --precision, or on the CPU if"
        " SIDE is a runtime. The exit status is 1 if a stage departs."
    )
    add = parser.add_argument
    add("picture", type=Path, metavar="PICTURE")
    add("sides", nargs="*", metavar="SIDE", help=f"the reference, then the other: {_SIDES}")
    add(
        "--detections",
        type=Path,
        metavar="FILE",
        help="your pipeline's final boxes for the picture, in any format that `verify` reads",
    )
    add("--report", metavar="FILE.html", help="write a page with boxes, inputs and error by layer")
    add("--dump", metavar="NAME", help="save the reference's network input as NAME.npy and .png")
    options.add_overwrite_option(parser)
    options.add_model_options(parser)
    options.add_seed_option(parser)
    add("--other-model", metavar="CFG", help="the other side's cfg, if it has its own")
    add("--other-weights", metavar="FILE", help="the other side's weights, if it has its own")
    options.add_runtime_options(parser)
    options.add_threshold_options(parser)
    parser.set_defaults(runtime=None, device=None)


def run(args: argparse.Namespace) -> int:
    options.refuse_unused(args, ["batch"], "is not used by compare, which runs one picture")
    read_picture(args.picture)  # a bad picture is told before any download or build
    words = _words(args)
    inputs = [args.picture, *args.sides, args.detections, args.other_model, args.other_weights]
    claims = options.claims_from(args, inputs)
    claims.claim(args.report, REPORT)
    stem = re.sub(r"\.(npy|png)$", "", args.dump or "")
    dumps = Path(f"{stem}.npy"), Path(f"{stem}.png")
    if args.dump is not None:
        claims.claim(dumps[0], DUMP_ARRAY)
        claims.claim(dumps[1], DUMP_PICTURE)
    with ExitStack() as stack:
        reference, other = _sides(args, words, stack)
        for side in (reference, other):
            claims.add_inputs([*options.model_files(args, side.model), *side.files])
        if args.dump is not None and "input" not in reference.gives:
            raise YoloTrtError(f"{reference.label}: has no network input to dump; swap the sides")
        comparison = compare(args.picture, reference, other, args.conf, args.iou)
    print(comparison)
    has_own_model = args.other_model or args.other_weights
    if len(args.sides) < 2 and reference.label == other.label and not has_own_model:
        print("Both sides are the same, so this shows nothing; name a side to compare with.")
    if args.report is not None:
        write_report(comparison, args.report)
    if args.dump is not None and (tensor := comparison.outcomes[0].input) is not None:
        write_dump(tensor, *dumps)
    return 1 if comparison.departure else 0


def _is_own(words: list[str]) -> bool:
    """Whether a side is the user's own. One that has only --detections has no words."""
    return not words or not (_RUNTIME.fullmatch(words[0]) or _LIBRARY.fullmatch(words[0]))


def _words(args: argparse.Namespace) -> list[list[str]]:
    """The two sides' words, the reference first. Neighbouring .npy files are one side."""
    sides: list[list[str]] = []
    for is_array, group in groupby(args.sides, lambda word: word.lower().endswith(".npy")):
        words = list(group)
        sides += [words] if is_array else [[word] for word in words]
    for first, *_ in filter(_is_own, sides):
        if not (first.lower().endswith(SUFFIXES) or os.path.isdir(first)):
            raise YoloTrtError(
                f"{first}: is no side to compare; give {_SIDES}. Final boxes go after --detections"
            )
    if args.detections and not any(map(_is_own, sides)):
        sides.append([])
    if len(sides) > 2:
        raise YoloTrtError(f"compare takes one picture and two sides, not {len(sides)} sides")
    ours = [args.runtime or "auto"]
    if not sides:
        return [["cpu:fp32"], ours]
    if len(sides) == 1 and _is_own(sides[0]):
        return [ours, sides[0]]
    if len(sides) == 1 and _LIBRARY.fullmatch(sides[0][0]):
        return [sides[0], ours]
    sides = [["cpu:fp32"], *sides][-2:]
    named = [words[0].partition(":")[0] for words in sides if words]
    if args.runtime not in (None, *named) and not any(map(_is_own, sides)):
        log.warning("--runtime has no effect here, since both sides are named")
    return sides


def _sides(args: argparse.Namespace, words: list[list[str]], stack: ExitStack) -> list[Side]:
    runtimes = [_RUNTIME.fullmatch(each[0]) if each else None for each in words]
    precisions = _precisions(args, runtimes)
    darknets = [
        stack.enter_context(Darknet(each[0])) if each and _LIBRARY.fullmatch(each[0]) else None
        for each in words
    ]
    if all(darknets):
        options.refuse_unused(args, ["darknet", "device"], "cannot change a libdarknet.so")
    variant = args.darknet or next((each.variant.name for each in darknets if each), None)
    device = args.device or 0
    sides: list[Side] = []
    for index, darknet in enumerate(darknets):
        model = _model(args, stack, darknet.variant.name if darknet else variant, sides)
        if darknet:
            sides.append(DarknetSide(darknet, model))
        elif runtime := runtimes[index]:
            int8 = (args.calibration, args.budget) if precisions[index] == "int8" else ()
            sides.append(YoloTrtSide(model, runtime[1], precisions[index], device, *int8))
        else:
            rest = YoloTrtSide(model, args.runtime or "auto", device=device)
            is_last_own = not any(map(_is_own, words[index + 1 :]))
            results = args.detections if is_last_own else None
            sides.append(DumpSide([*map(Path, words[index])], args.picture, rest, results))
    return sides


def _precisions(args: argparse.Namespace, runtimes: list[re.Match[str] | None]) -> list[str | None]:
    """Each side's. --precision goes to the last runtime, if that names none of its own."""
    precisions = [runtime[2] if runtime else None for runtime in runtimes]
    last = 1 if runtimes[1] else 0
    if runtimes[last] and precisions[last] in (None, args.precision):
        precisions[last] = args.precision
    else:
        options.refuse_unused(args, ["precision"], "applies to neither side")
    if "int8" not in precisions:
        options.refuse_unused(
            args, ["calibration", "budget"], "is for int8, which neither side uses"
        )
    return precisions


def _model(
    args: argparse.Namespace, stack: ExitStack, variant: str | None, earlier: list[Side]
) -> Model:
    cfg, weights, seed = args.model, args.weights, args.seed
    if earlier:
        reference = earlier[0].model
        cfg, weights, seed = args.other_model or cfg, args.other_weights or reference.weights, None
        variant = variant or reference.variant.name
    return stack.enter_context(open_model(cfg, weights, args.names, args.size, variant, seed))
