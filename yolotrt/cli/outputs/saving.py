"""Saves pictures and videos with their boxes drawn, in threads of its own."""

from __future__ import annotations

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count

import cv2

from yolotrt.cli.outputs.naming import Inputs
from yolotrt.cli.outputs.printing import Write
from yolotrt.cli.outputs.video import CODECS, video_writer
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.files import writing
from yolotrt.media import Frame
from yolotrt.media.listing import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from yolotrt.text import printable
from yolotrt.vision.drawing import draw
from yolotrt.vision.pictures import Pixels

log = logging.getLogger("yolotrt")

_PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
_THREADS = min(16, os.cpu_count() or 1)


class Destination:
    """The path that `--save` names: one file, or a folder that mirrors the inputs' folders."""

    def __init__(self, path: str, inputs: Inputs) -> None:
        self.path, self._inputs = path, inputs
        self._taken: set[str] = set()
        named = path.lower().endswith(PICTURE_SUFFIXES + VIDEO_SUFFIXES)
        self._is_file = named and not os.path.isdir(path)
        if not self._is_file and os.path.lexists(path) and not os.path.isdir(path):
            raise YoloTrtError(f"{path}: is not a folder; give --save a folder")
        if self._is_file and len(inputs.sources) > 1:
            raise self._too_many()
        if self._is_file or os.path.exists(path):
            for source in inputs.sources:
                if source.is_file:
                    name = inputs.relative(source.target)
                    inputs.protect(self._wanted(name, source.kind == "video"))

    def claim(self, frame: Frame) -> str:
        """A path for the picture or video that starts with this frame."""
        path = self._wanted(self._inputs.name(frame), frame.fps is not None)
        if self._is_file and self._taken:
            raise self._too_many()
        stem, suffix = os.path.splitext(path)
        # Any file might be named later by a list that is still coming through a pipe.
        listed = self._inputs.open_ended and os.path.isfile(frame.source)
        if listed and self._is_file and os.path.lexists(path):
            raise YoloTrtError(f"{path}: exists, and may be an input; give --save a folder")
        numbers = count(2)
        while path in self._taken or (listed and os.path.lexists(path)):
            path = f"{stem}-{next(numbers)}{suffix}"
        self._inputs.protect(path)
        self._taken.add(path)
        return path

    def report(self) -> None:
        if len(self._taken) == 1:
            log.info("saved %s", printable(*self._taken))
        elif self._taken:
            log.info("saved %d files in %s", len(self._taken), printable(self.path))

    def _wanted(self, name: str, video: bool) -> str:
        suffixes = tuple(CODECS) if video else _PICTURES
        if self._is_file:
            if not self.path.lower().endswith(suffixes):
                raise YoloTrtError(
                    f"{self.path}: a {'video' if video else 'picture'} is saved as"
                    f" {', '.join(suffixes)}; give --save such a name, or a folder"
                )
            return self.path
        if not name.lower().endswith(".mp4" if video else suffixes):
            name = os.path.splitext(name)[0] + suffixes[0]
        return os.path.join(self.path, name)

    def _too_many(self) -> YoloTrtError:
        return YoloTrtError(f"{self.path}: cannot hold several sources; give --save a folder")


@contextmanager
def saving(destination: Destination) -> Iterator[Write]:
    jobs: deque[Future[None]] = deque()
    videos: dict[str, Callable[[Pixels], None]] = {}

    def wait(leaving: int) -> None:
        while len(jobs) > leaving or (jobs and jobs[0].done()):
            jobs.popleft().result()

    def write(frame: Frame, found: Detections) -> None:
        if videos and not frame.live and frame.index == 0:
            wait(0)
            videos.clear()
            open_videos.close()
        if frame.fps is None:
            jobs.append(painters.submit(_save_picture, destination.claim(frame), frame, found))
        else:
            if frame.source not in videos:
                size = (found.width, found.height)
                writer = video_writer(destination.claim(frame), frame.fps, size)
                videos[frame.source] = open_videos.enter_context(writer)
            drawn, add = painters.submit(draw, frame.image, found), videos[frame.source]
            jobs.append(encoder.submit(lambda: add(drawn.result())))
        wait(2 * _THREADS)

    with (
        ExitStack() as open_videos,
        ThreadPoolExecutor(_THREADS, "yolotrt-draw") as painters,
        ThreadPoolExecutor(1, "yolotrt-encode") as encoder,
    ):
        yield write
        wait(0)
    destination.report()


def _save_picture(path: str, frame: Frame, found: Detections) -> None:
    ok, data = cv2.imencode(os.path.splitext(path)[1], draw(frame.image, found))
    if not ok:
        raise YoloTrtError(f"{path}: this format cannot hold the picture; save it as .png")
    with writing(path) as file:
        file.write(data.data)
