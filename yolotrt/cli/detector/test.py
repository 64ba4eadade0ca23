"""`detector test`: one picture, or each path on standard input."""

from __future__ import annotations

import logging
import os
import stat
import threading
import time
from argparse import Namespace
from collections.abc import Generator
from contextlib import ExitStack, closing

from yolotrt.cli.detector.common import FIXED_NAME, Project, drawn, open_windows
from yolotrt.cli.outputs.darknet import DarknetJson
from yolotrt.cli.outputs.labels import Labels
from yolotrt.cli.outputs.naming import Names
from yolotrt.cli.outputs.printing import printing
from yolotrt.darknet.formats.results import console_lines, predicted_line
from yolotrt.detections import Detections
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError
from yolotrt.media import Frame, Reading, Source, find_sources
from yolotrt.media.picture_writer import save_picture
from yolotrt.media.source import STDIN, OnError
from yolotrt.overwrite import Claims
from yolotrt.vision.darknet_order import DarknetNms
from yolotrt.vision.drawing import draw

log = logging.getLogger("yolotrt")

PREDICTIONS = "predictions.jpg"

_Timed = Generator[tuple[Frame, Detections, float], None, None]
"""Each frame with its detections, and the seconds that they took."""


def run(args: Namespace) -> int:
    project = Project(args)
    sources = find_sources(STDIN if args.source is None else args.source)
    prompt = "Enter Image Path: " if args.source is None else ""
    # A person or a program may wait for each answer, and look at its picture, before going on.
    in_turns = args.source is None and not stat.S_ISREG(os.fstat(0).st_mode)

    claims = project.claims(source.target for source in sources if source.is_file)
    claims.claim(args.out, DarknetJson.kind)
    outputs = [printing(DarknetJson(), args.out, live=in_turns)] if args.out else []
    if args.save_labels:
        outputs.append(Labels("", False, Names(sources), claims).saving(project.report))

    def skip(error: YoloTrtError) -> None:
        project.report(error)
        print(end=prompt, flush=True)

    with ExitStack() as stack:
        model = project.letterboxed() if args.letter_box else project.model
        detector = stack.enter_context(project.detector(model))
        windows = None if args.dont_show else open_windows(stack)
        show = stack.enter_context(windows.showing()) if windows else None
        writers = [stack.enter_context(output) for output in outputs]
        nms = DarknetNms(detector.spec, detector.iou)
        detect = _one_by_one if in_turns else _overlapped
        results = detect(detector, sources, project.thresh, nms.detector_iou, skip)

        print(end=prompt, flush=True)
        last = None
        for frame, unsuppressed, seconds in stack.enter_context(closing(results)):
            last = frame, (found := nms(unsuppressed))
            claims.add_inputs([frame.source])
            for write in writers:
                write(frame, found)
            if in_turns or show:
                _save_predictions(*last, claims)
            text = predicted_line(frame.source, seconds) + console_lines(found, args.ext_output)
            print(project.head_lines(), text, sep="", end=prompt, flush=bool(in_turns or show))
            if show:
                show(frame, drawn(found))
            if windows and windows.quit:
                break
        if last is None:
            raise YoloTrtError("no picture was read, so nothing was written")
    if not (in_turns or show):
        _save_predictions(*last, claims)
    return int(project.failed)


def _overlapped(
    detector: Detector, sources: list[Source], conf: float, iou: float, on_error: OnError
) -> _Timed:
    """Pictures share batches and finish in bursts, so each is given the mean time so far."""
    started = time.perf_counter()
    with closing(detector.scan(sources, conf=conf, iou=iou, on_error=on_error)) as results:
        for done, (frame, found) in enumerate(results, 1):
            yield frame, found, (time.perf_counter() - started) / done


def _one_by_one(
    detector: Detector, sources: list[Source], conf: float, iou: float, on_error: OnError
) -> _Timed:
    """The time spent waiting for a path is not counted."""
    for frame in sources[0].frames(Reading(threading.Event())):
        started = time.perf_counter()
        try:
            if isinstance(frame, YoloTrtError):
                raise frame
            found = detector(frame.picture, conf=conf, iou=iou)
        except YoloTrtError as error:
            on_error(error)
        else:
            yield frame, found, time.perf_counter() - started


def _save_predictions(frame: Frame, found: Detections, claims: Claims) -> None:
    if claims.is_input(PREDICTIONS):
        log.warning("%s: is an input, and so is not replaced", PREDICTIONS)
        return
    claims.check(PREDICTIONS, FIXED_NAME)
    save_picture(PREDICTIONS, draw(frame.image, drawn(found)))
