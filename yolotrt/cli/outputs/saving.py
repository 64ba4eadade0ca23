"""Saves pictures and videos with their boxes drawn, in threads of its own."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from yolotrt.cli.outputs.base import THREADS, Background, Exhausted, Isolated, Write
from yolotrt.cli.outputs.destination import Destination
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.media import Frame
from yolotrt.media.picture_writer import save_picture
from yolotrt.media.source import OnError
from yolotrt.media.video_writer import writing_video
from yolotrt.vision.drawing import draw

log = logging.getLogger("yolotrt")

_BACKLOG_PIXELS = 32 << 20
"""Of the frames that wait for one video's encoder: 16 frames of 1080p."""
_BACKLOG_FRAMES = 256


@contextmanager
def saving(destination: Destination, on_error: OnError) -> Iterator[Write]:
    """One file a source. A video that fails is reported, and the others go on."""
    videos: dict[str, Isolated] = {}
    last_index = -1

    def save(path: str, frame: Frame, found: Detections) -> None:
        save_picture(path, draw(frame.image, found))
        destination.saved.append(path)

    def write(frame: Frame, found: Detections) -> None:
        nonlocal last_index
        # Recorded sources come one after the other, and the same one may be named twice.
        if last_index >= 0 and (frame.source not in videos or frame.index <= last_index):
            videos.clear()
            open_videos.close()
        last_index = -1 if frame.live else frame.index
        if frame.fps is not None:
            if frame.source not in videos:
                video = Isolated(_video(destination, frame, painters), on_error)
                videos[frame.source] = open_videos.enter_context(video)
            videos[frame.source].write(frame, found)
            # A live run has no end of its own, so it must learn that every recording has failed.
            lost = frame.live and all(video.failed for video in videos.values())
            if lost and len(videos) == sum(source.is_live() for source in destination.sources):
                raise Exhausted
            return
        try:
            path = destination.claim(frame)
        except YoloTrtError as error:
            on_error(error)
        else:
            pictures.submit(save, path, frame, found, backlog=2 * THREADS)

    try:
        with (
            Background(THREADS, "save") as pictures,
            ThreadPoolExecutor(THREADS, "yolotrt-draw") as painters,
            ExitStack() as open_videos,
        ):
            yield write
    finally:
        destination.finish()


@contextmanager
def _video(destination: Destination, first: Frame, painters: ThreadPoolExecutor) -> Iterator[Write]:
    """A live one leaves out the frames that its encoder has no time for."""
    path, left_out = destination.claim(first), 0

    def write(frame: Frame, found: Detections) -> None:
        nonlocal left_out
        backlog = min(_BACKLOG_FRAMES, 2 + _BACKLOG_PIXELS // (found.width * found.height))
        if frame.live and encoder.unfinished() >= backlog:
            left_out += 1
            return
        drawn = painters.submit(lambda: draw(frame.image, found))
        encoder.submit(lambda: add(drawn.result(), frame.time), backlog=backlog)

    with (
        writing_video(path, first.fps or 0, live=first.live) as add,
        Background(1, "encode") as encoder,
    ):
        if first.live:
            log.info("%s: recording to %s", first.source, path)
        try:
            yield write
        finally:
            if left_out:
                log.warning("%s: lacks %d frames, as encoding was too slow", path, left_out)
    destination.saved.append(path)
