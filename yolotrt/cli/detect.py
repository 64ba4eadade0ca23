"""The `detect` command."""

from __future__ import annotations

import argparse
import gc
import logging
import math
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from yolotrt.cli import options
from yolotrt.cli.outputs.base import Isolated, Output
from yolotrt.cli.outputs.darknet import Coco, DarknetJson, ExtOutput
from yolotrt.cli.outputs.formats import Format, JsonLines, Text
from yolotrt.cli.outputs.labels import Labels
from yolotrt.cli.outputs.naming import Names
from yolotrt.cli.outputs.printing import printing
from yolotrt.cli.outputs.window import Windows
from yolotrt.darknet.formats.data_file import DataFile, is_data_file
from yolotrt.detector import Results
from yolotrt.errors import YoloTrtError
from yolotrt.media import Source, find_sources
from yolotrt.media.source import OnError
from yolotrt.overwrite import Claims
from yolotrt.tracking import Tracker

log = logging.getLogger("yolotrt")

_FORMATS: dict[str, type[Format]] = {
    "json": JsonLines,
    "ext_output": ExtOutput,
    "darknet-json": DarknetJson,
    "coco": Coco,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a picture, video, folder, glob, list file, .data file, URL or camera number;"
        " - is standard input",
    )
    options.add_model_options(parser)
    options.add_runtime_options(parser)
    options.add_threshold_options(parser)
    options.add_classes_option(parser)
    options.add_overwrite_option(parser)

    add = parser.add_argument_group("output").add_argument
    add("--format", choices=["text", *_FORMATS], default="text", help="default: text")
    add("-o", "--output", metavar="FILE", help="write the results here, not to standard output")
    add(
        "--save",
        action=_Save,
        nargs="?",
        const="detections",
        metavar="PATH",
        help="draw the boxes, into a folder (default: detections) or one picture or video file",
    )
    add(
        "--save-labels",
        "-save_labels",
        nargs="?",
        const="",
        metavar="FOLDER",
        help="write Darknet's label files (default: beside the pictures)",
    )
    add(
        "--save-frames",
        action="store_true",
        help="as --save-labels, and write a video's frames, without boxes, beside their labels",
    )
    add("--show", action="store_true", help="show the boxes in a window; q or Esc ends the run")
    add("--track", action="store_true", help="give each object a track_id that lasts over frames")
    add(
        "-ext_output",
        dest="format",
        action="store_const",
        const="ext_output",
        help="Darknet's name for --format ext_output",
    )
    add(
        "-out",
        metavar="FILE",
        help="also write --format darknet-json to this file, as Darknet does",
    )

    add = parser.add_argument_group("long runs").add_argument
    add(
        "--max-frames",
        type=options.count,
        metavar="N",
        help="stop after this many pictures or frames",
    )
    add(
        "--reconnect",
        type=_seconds,
        default=math.inf,
        metavar="SECONDS",
        help="give up on a live source that is lost for this long (default: never)",
    )
    add(
        "--ray",
        nargs="?",
        const=os.environ.get("RAY_ADDRESS") or "local",
        metavar="ADDRESS",
        help="spread the files over a Ray cluster (default: $RAY_ADDRESS, else this machine)",
    )


def run(args: argparse.Namespace) -> int:
    failures = 0

    def report(error: YoloTrtError) -> None:
        nonlocal failures
        failures += 1
        log.error("yolotrt: %s", error)

    warnings.filterwarnings("ignore", module="PIL")
    sources = find_sources(args.sources, report)
    if not sources:
        return 1
    args.names = args.names or _names_of_data_file(args)
    files = (source.target for source in sources if source.is_file)
    claims = options.claims_from(args, chain(options.with_data_files(args.sources), files))
    names, frames = Names(sources), 0
    form = _format(args, names)
    wanted = _outputs(args, form, names, claims, report)
    tracker = Tracker() if args.track else None
    with suppress(_NoResults), ExitStack() as stack:
        windows = stack.enter_context(closing(Windows())) if args.show else None
        results = stack.enter_context(_results(args, sources, form, report))
        wanted += [windows.showing()] if windows else []
        outputs = [stack.enter_context(Isolated(output, report)) for output in wanted]
        try:
            for frame, found in islice(results, args.max_frames):
                frames += 1
                if names.open_ended and frame.index == 0:
                    claims.add_inputs([frame.source])
                found = tracker.update(frame, found) if tracker else found
                for output in outputs:
                    output.write(frame, found)
                if (windows and windows.quit) or all(output.failed for output in outputs):
                    break
        except KeyboardInterrupt:
            if not (windows and windows.quit):
                raise
        if failures and not frames:
            raise _NoResults
    if failures and frames and len(sources) > 1 and not any(output.failed for output in outputs):
        log.error("yolotrt: %d failed, as told above; the rest was processed", failures)
    return 1 if failures else 0


def _names_of_data_file(args: argparse.Namespace) -> str | None:
    """The first .data file among the sources that gives class names."""
    paths = (path for path in args.sources if is_data_file(path) and os.path.isfile(path))
    return next((path for path in paths if "names" in DataFile(path).values), None)


def _outputs(
    args: argparse.Namespace, form: Format, names: Names, claims: Claims, report: OnError
) -> list[Output]:
    """The files to write, each of them claimed but not yet opened."""
    live = any(source.is_live() for source in names.sources)
    outputs: list[Output] = []
    printed: list[tuple[Format, str | None]] = [(form, args.output)]
    if args.out is not None:
        printed.append((DarknetJson(), args.out))
    for each, path in printed:
        claims.claim(path, each.kind)
        outputs.append(printing(each, path, live=live))
    if args.save_labels is not None or args.save_frames:
        labels = Labels(args.save_labels or "", args.save_frames, names, claims)
        outputs.append(labels.saving(report))
    if args.save is not None:
        from yolotrt.cli.outputs.destination import Destination  # these two load PyAV
        from yolotrt.cli.outputs.saving import saving

        outputs.append(saving(Destination(args.save, names, claims), report))
    if sys.__stdout__ is None and args.output is None and len(outputs) == 1 and not args.show:
        raise YoloTrtError("standard output is closed; name a file for the results with -o")
    return outputs


def _format(args: argparse.Namespace, names: Names) -> Format:
    if args.format != "text":
        return _FORMATS[args.format]()
    one_named = len(names.sources) == 1 and [names.sources[0].name] == args.sources
    return Text(headings=names.open_ended or not one_named)


@contextmanager
def _results(
    args: argparse.Namespace, sources: list[Source], form: Format, report: OnError
) -> Iterator[Results]:
    images = args.save is not None or args.save_frames or args.show
    with ExitStack() as stack:
        if args.ray is None:
            detector = stack.enter_context(options.detector_from(args))
            # A collection that searched all that is loaded would hold up every frame.
            gc.freeze()
            stack.callback(gc.unfreeze)
            if form.any_order and not args.track:
                detector.pipeline = replace(detector.pipeline, describe=form.entry)
            results = detector.scan(
                sources,
                on_error=report,
                reconnect=args.reconnect,
                progress=True,
                images=images,
                max_frames=args.max_frames,
            )
        else:
            from yolotrt import distributed

            if images and any(source.kind == "video" for source in sources):
                raise YoloTrtError(
                    "--ray does not send back frames; save or show videos without it"
                )
            distributed.check_sources(sources)
            stack.enter_context(distributed.connected(args.ray))
            results = distributed.scan(
                sources, on_error=report, progress=True, **options.detector_options(args)
            )
        yield stack.enter_context(closing(results))


class _NoResults(Exception):
    """Abandons the outputs, since an earlier file is worth more than an empty one."""


class _Save(argparse.Action):
    """Keeps `--save *.jpg`, where the option is meant as a switch, from replacing a picture."""

    def __call__(self, parser: Any, args: Any, path: Any, option: str | None = None) -> None:
        if args.sources is None and os.path.isfile(path):
            parser.error(f"--save would replace {path}; put the sources before --save")
        args.save = path


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a number of seconds")
    return float(text)
