"""`detector demo`: a video, a stream or a camera."""

from __future__ import annotations

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import count

from yolotrt.cli.detector.common import Project, drawn, open_windows
from yolotrt.cli.outputs.base import THREADS, Background, Output, Write
from yolotrt.cli.outputs.darknet import DarknetJson
from yolotrt.cli.outputs.destination import Destination
from yolotrt.cli.outputs.naming import Names
from yolotrt.cli.outputs.printing import printing
from yolotrt.cli.outputs.saving import saving
from yolotrt.darknet.formats.results import demo_lines
from yolotrt.darknet.model import Model
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.media import Frame, find_sources, video_writer
from yolotrt.media.picture_writer import picture_kind, save_picture
from yolotrt.overwrite import Claims
from yolotrt.text import printable
from yolotrt.vision.darknet_order import DarknetNms
from yolotrt.vision.drawing import draw

_CLEAR_SCREEN = "\033[H\033[J"


def run(args: Namespace) -> int:
    project = Project(args)
    sources = find_sources((args.c or 0) if args.source is None else args.source)
    live = any(source.is_live() for source in sources)
    claims = project.claims(source.target for source in sources if source.is_file)

    recorders: list[Output] = []
    for path in filter(None, (args.json_file_output, args.out)):
        claims.claim(path, DarknetJson.kind)
        recorders.append(printing(DarknetJson(filenames=False), path, live=live))
    painters: list[Output] = []
    if args.out_filename is not None:
        if not args.out_filename.lower().endswith(video_writer.SUFFIXES):
            raise YoloTrtError(
                f"{args.out_filename}: is no name for -out_filename; end it in one of"
                f" {', '.join(video_writer.SUFFIXES)}"
            )
        destination = Destination(args.out_filename, Names(sources), claims)
        painters.append(saving(destination, project.report))
    if args.prefix is not None:
        claims.check(_numbered(args.prefix, 1), picture_kind())
        painters.append(_saving_frames(args.prefix, claims))

    with ExitStack() as stack:
        detector = stack.enter_context(project.detector(_model(project, args.letter_box)))
        windows = None if args.dont_show or args.prefix else open_windows(stack)
        painters += [windows.showing()] if windows else []
        nms = DarknetNms(detector.spec, detector.iou)
        results = detector.scan(
            sources, conf=project.thresh, iou=nms.detector_iou, images=bool(painters)
        )
        stack.enter_context(closing(results))
        record, paint = (
            [stack.enter_context(one) for one in kind] for kind in (recorders, painters)
        )

        origin = f"Webcam index: {args.c or 0}"
        print(
            "Demo", f"video file: {printable(sources[0].name)}" if args.source else origin, sep="\n"
        )
        console = _Console(args.ext_output, args.out_filename is not None, flush=live)
        try:
            for frame, unsuppressed in results:
                found = nms(unsuppressed)
                visible = found[:0] if args.dontdraw_bbox else found
                console.write(visible)
                for write in record:
                    write(frame, found)
                for write in paint:
                    write(frame, drawn(visible))
                if (windows and windows.quit) or 0 < (args.time_limit_sec or 0) < console.seconds:
                    break
            else:
                print("Stream closed.")
        except KeyboardInterrupt:  # a closed window interrupts the wait for a stalled camera
            if not (windows and windows.quit):
                raise
    print("input video stream closed. ")
    if args.out_filename is not None and not project.failed:
        print("output_video_writer closed. ")
    return int(project.failed)


def _model(project: Project, letter_box: bool) -> Model:
    """Darknet's `demo` stretches a frame with OpenCV, unlike its `test`."""
    model = project.model
    if letter_box or model.spec.letterbox:
        return project.letterboxed()
    return replace(model, spec=replace(model.spec, resize="opencv"))


class _Console:
    """Prints each frame's objects and the frame rate, lately and since the start."""

    def __init__(self, boxes: bool, saving: bool, flush: bool) -> None:
        self._boxes, self._flush = boxes, flush
        self._before = _CLEAR_SCREEN if sys.stdout.isatty() else ""
        self._after = "\n cvWriteFrame \n" if saving else ""
        self._started = self._frames = 0.0
        self._interval = 0.0
        self.seconds = 0.0
        """Since the first frame."""

    def write(self, found: Detections) -> None:
        if not self._frames:
            print(f"Video stream: {found.width} x {found.height} ")
            self._started = time.perf_counter()
        before, self.seconds = self.seconds, time.perf_counter() - self._started
        self._interval += (self.seconds - before - self._interval) / min(max(self._frames, 1), 10)
        lately, overall = (
            (1 / self._interval, self._frames / self.seconds) if self._frames else (0, 0)
        )
        self._frames += 1
        objects = f"{self._before}Objects:\n\n{demo_lines(found, self._boxes)}"
        rates = f"\nFPS:{lately:.1f} \t AVG_FPS:{overall:.1f}\n"
        print(end=objects + rates + self._after, flush=self._flush)


@contextmanager
def _saving_frames(prefix: str, claims: Claims) -> Iterator[Write]:
    numbers = count(1)

    def write(frame: Frame, found: Detections) -> None:
        claims.check(path := _numbered(prefix, next(numbers)), picture_kind())
        savers.submit(lambda: save_picture(path, draw(frame.image, found)), backlog=2 * THREADS)

    with Background(THREADS, "save") as savers:
        yield write


def _numbered(prefix: str, number: int) -> str:
    return f"{prefix}_{number:08}.jpg"
