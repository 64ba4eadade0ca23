"""The `verify` command."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from yolotrt.cli import options
from yolotrt.darknet.model import namesakes
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike
from yolotrt.regression import selftest
from yolotrt.regression.formats.label_folder import text_files
from yolotrt.regression.golden import Golden, Tolerance, read_golden
from yolotrt.regression.junit import JUNIT, write_junit
from yolotrt.regression.verification import moved, verify
from yolotrt.text import printable

_NEED_A_GOLDEN = (
    *("detections", "url", "model", "weights", "names", "size", "darknet"),
    *("pictures", "retrained"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The model, its size, the Darknet and the thresholds are the golden file's. --model may"
        " also be an ONNX file that `export` wrote."
    )
    add = parser.add_argument
    add("goldens", nargs="*", metavar="GOLDEN", help="files from `record`; with none, a self-test")
    add(
        "--detections",
        metavar="FILE",
        help="check saved results: JSON lines, Darknet's -out JSON, COCO results, or a folder of"
        " label or KITTI files",
    )
    add("--url", help="check a running `serve`")
    add("--pictures", metavar="FOLDER", help="where the pictures are, if they have moved")
    add("--retrained", action="store_true", help="accept other weights within the tolerances")
    for name, default in (("score", Tolerance.score), ("box", Tolerance.pixels)):
        unit = "PIXELS" if name == "box" else "NUMBER"
        add(
            f"--{name}-tolerance",
            type=float,
            default=default,
            metavar=unit,
            help=f"default: {default}",
        )
    add("--all", action="store_true", help="list every difference, not ten a picture")
    add("--junit", metavar="FILE", help="also write the results as JUnit XML")
    options.add_overwrite_option(parser)
    options.add_model_options(parser, "the golden file's")
    options.add_runtime_options(parser)
    # None stands for an option that was not given, so that `verify` can refuse those it cannot use.
    parser.set_defaults(model=None, runtime=None, device=None)


def run(args: argparse.Namespace) -> int:
    given = [name for name in _NEED_A_GOLDEN if getattr(args, name) not in (None, False)]
    if given and not args.goldens:
        raise YoloTrtError(
            f"--{given[0]} needs a golden file, which `yolotrt record` makes; the self-test has"
            " its own models"
        )
    paths = args.goldens or selftest.GOLDENS
    goldens = [read_golden(path) for path in paths]  # a bad file is told before any engine is built
    options.claims_from(args, [*paths, *_files_read(args, goldens)]).claim(args.junit, JUNIT)
    results = []
    for path in paths:
        result = verify(
            path,
            detections=args.detections,
            url=args.url,
            pictures=args.pictures,
            score_tolerance=args.score_tolerance,
            box_tolerance=args.box_tolerance,
            retrained=args.retrained,
            **options.detector_options(args),
        )
        results.append(result)
        print("\n".join(result.lines(None if args.all else 10)), flush=True)
    if args.junit is not None:
        write_junit(results, args.junit)
    failed = [result for result in results if not result]
    if failed and len(results) > 1:  # the last file may have passed
        first = f"{failed[0].title}: {failed[0].reason}"
        print(printable(f"FAILED {len(failed)} of {len(results)} golden files, first {first}"))
    return 1 if failed else 0


def _files_read(args: argparse.Namespace, goldens: Sequence[Golden]) -> Iterator[PathLike | None]:
    if args.detections:
        yield from text_files(Path(args.detections))
    for golden in goldens:
        yield from (golden.model.cfg, golden.model.weights, *namesakes(golden.model.cfg))
        for picture in golden.pictures:
            yield from (picture.path, moved(picture, args.pictures).path)
