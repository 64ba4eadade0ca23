"""The `detect` command."""

from __future__ import annotations

import argparse
import logging
import math
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from typing import Any

import cv2

from yolotrt.cli import options
from yolotrt.cli.outputs.darknet import Coco, DarknetJson, ExtOutput
from yolotrt.cli.outputs.formats import Format, JsonLines, Text
from yolotrt.cli.outputs.labels import Labels
from yolotrt.cli.outputs.naming import Inputs
from yolotrt.cli.outputs.printing import Write, printing
from yolotrt.detector import Results
from yolotrt.errors import YoloTrtError
from yolotrt.media import Source, find_sources
from yolotrt.media.source import OnError
from yolotrt.text import printable

log = logging.getLogger("yolotrt")

_FORMATS = {"json": JsonLines, "ext_output": ExtOutput, "darknet-json": DarknetJson, "coco": Coco}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a picture, video, folder, glob, list file, URL or camera number; - is standard input",
    )
    options.add_model_options(parser)
    options.add_runtime_options(parser)
    options.add_threshold_options(parser)

    add = parser.add_argument_group("output").add_argument
    add("--classes", action="extend", type=_classes, metavar="A,B", help="names or numbers to keep")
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
    add("--overwrite", action="store_true", help="replace label files that hold other labels")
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
    add("--max-frames", type=_count, metavar="N", help="stop after this many pictures or frames")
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
        log.error("yolotrt: %s", printable(error))

    if "OPENCV_LOG_LEVEL" not in os.environ:  # each fault has a message of ours
        getattr(cv2.utils, "logging", cv2).setLogLevel(0)
    warnings.filterwarnings("ignore", module="PIL")
    sources = find_sources(args.sources, report)
    if not sources:
        return 1
    frames, live = 0, False
    with _terminated_as_interrupted(), suppress(_NoResults), ExitStack() as outputs:
        writers = _writers(args, sources, outputs, report)
        try:
            with _results(args, sources, report) as results:
                for frame, found in islice(results, args.max_frames):
                    frames, live = frames + 1, frame.live
                    for write in writers:
                        write(frame, found)
                sys.stdout.flush()  # now, as freeing the GPU takes a while
        except BaseException:
            if live:  # a live source has no end of its own, so what it gave is complete
                outputs.close()
            raise
        if failures and not frames:
            raise _NoResults
    if failures and frames and len(sources) > 1:
        log.error("yolotrt: %d failed, as told above; the rest was processed", failures)
    return 1 if failures else 0


def _writers(
    args: argparse.Namespace, sources: list[Source], stack: ExitStack, report: OnError
) -> list[Write]:
    inputs = Inputs(sources, [*args.sources, *options.model_files(args)])
    for path in filter(None, (args.output, args.out)):
        inputs.protect(path)
    form: Format
    if args.format == "text":
        one_named = [source.name for source in sources] == args.sources and len(sources) == 1
        form = Text(headings=inputs.open_ended or not one_named)
    else:
        form = _FORMATS[args.format]()
    promptly = not all(source.is_file for source in sources)
    writers = [stack.enter_context(printing(form, args.output, promptly))]
    if args.out:
        writers.append(stack.enter_context(printing(DarknetJson(), args.out, False)))
    if args.save_labels is not None:
        writers.append(Labels(args.save_labels, inputs, args.overwrite, report).write)
    if args.save is not None:
        from yolotrt.cli.outputs.saving import Destination, saving

        writers.append(stack.enter_context(saving(Destination(args.save, inputs))))
    return writers


@contextmanager
def _results(args: argparse.Namespace, sources: list[Source], report: OnError) -> Iterator[Results]:
    with ExitStack() as stack:
        if args.ray is None:
            detector = stack.enter_context(options.detector_from(args))
            results = detector.scan(
                sources,
                on_error=report,
                reconnect=args.reconnect,
                progress=True,
                images=args.save is not None,
                max_frames=args.max_frames,
            )
        else:
            from yolotrt import distributed

            if args.save is not None and any(source.kind == "video" for source in sources):
                raise YoloTrtError("--ray does not send back frames; save videos without it")
            distributed.check_sources(sources)
            stack.enter_context(distributed.connected(args.ray))
            results = distributed.scan(
                sources, on_error=report, progress=True, **options.detector_options(args)
            )
        yield stack.enter_context(closing(results))


@contextmanager
def _terminated_as_interrupted() -> Iterator[None]:
    """Let `kill` and service managers end a run as cleanly as Ctrl-C does."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield


class _NoResults(Exception):
    """Abandons the outputs, since an earlier file is worth more than an empty one."""


class _Save(argparse.Action):
    """Keeps `--save *.jpg`, where the option is meant as a switch, from replacing a picture."""

    def __call__(self, parser: Any, args: Any, path: Any, option: str | None = None) -> None:
        if args.sources is None and os.path.isfile(path):
            parser.error(f"--save would replace {path}; put the sources before --save")
        args.save = path


def _classes(text: str) -> list[str]:
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise argparse.ArgumentTypeError("give class names or numbers, with commas between")
    return names


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a number of seconds")
    return float(text)
