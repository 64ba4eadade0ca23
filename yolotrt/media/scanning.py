"""Runs a detector over sources: the recorded ones through its stream, then the live ones."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.media.listing import find_sources
from yolotrt.media.live import live_frames
from yolotrt.media.progress import with_progress
from yolotrt.media.recorded import Recorded, expected_frames, may_end
from yolotrt.media.source import Frame, OnError, Source, reraise
from yolotrt.vision.pictures import ENCODED, Picture

Results = Generator[tuple[Frame, Detections], None, None]

_MANY = 10_000


def scan(
    detector: Any,
    sources: Any,
    *,
    conf: float | None = None,
    iou: float | None = None,
    on_error: OnError = reraise,
    reconnect: float = math.inf,
    progress: bool = False,
    images: bool = True,
) -> Results:
    """Each frame of the sources with its detections.

    Recorded sources come first, whole and in order. Live ones then run side by side, each until
    it has been lost for `reconnect` seconds. Without `images`, a video's frames come without their
    pixels.
    """
    found = find_sources(sources, on_error)
    total = expected_frames(found)
    thresholds = {"conf": conf, "iou": iou}
    results = _scan(detector, found, total, thresholds, on_error, reconnect, images)
    return with_progress(results, total) if progress else results


def _scan(
    detector: Any,
    sources: list[Source],
    total: int | None,
    thresholds: dict[str, float | None],
    on_error: OnError,
    reconnect: float,
    images: bool,
) -> Results:
    recorded = Recorded()
    if any(map(may_end, sources)):
        much_video = total is None and any(source.kind == "video" for source in sources)
        expected = total or (_MANY if much_video else len(sources))
        feed = _Feed(recorded, sources, expected, images)
        with closing(feed), closing(detector.stream(feed, errors="yield", **thresholds)) as stream:
            for found in stream:
                while isinstance(frame := feed.waiting.popleft(), YoloTrtError):
                    on_error(frame)
                if isinstance(found, YoloTrtError):
                    opened = frame.picture if isinstance(frame.picture, str) else ENCODED
                    on_error(YoloTrtError(str(found).replace(opened, frame.source, 1)))
                else:
                    yield frame, found
        for error in feed.waiting:
            assert isinstance(error, YoloTrtError)
            on_error(error)
    else:
        recorded.live = [(source, None) for source in sources]
    # Reading ahead, as the stream does, would only make live frames stale.
    with closing(live_frames(recorded.live, on_error, reconnect)) as frames:
        for frame in frames:
            yield frame, detector(frame.picture, **thresholds)


class _Feed:
    """Hands pictures to the stream's thread, and keeps their frames until the results are in."""

    def __init__(
        self, recorded: Recorded, sources: list[Source], expected: int, images: bool
    ) -> None:
        self._frames, self._stop, self._expected = recorded.frames(sources), recorded.stop, expected
        self._images, self._reading = images, threading.Lock()
        self.waiting: deque[Frame | YoloTrtError] = deque()

    def __length_hint__(self) -> int:
        return self._expected

    def __iter__(self) -> Iterator[Picture]:
        return self

    def __next__(self) -> Picture:
        while True:
            with self._reading:
                frame = next(self._frames)
            self.waiting.append(frame)
            if isinstance(frame, Frame):
                picture = frame.picture
                if not self._images and frame.fps is not None:
                    frame.picture = None
                assert picture is not None
                return picture

    def close(self) -> None:
        """Release the open video. A source that hangs is left to the stream's daemon thread."""
        self._stop.set()
        if self._reading.acquire(timeout=1):
            try:
                self._frames.close()
            finally:
                self._reading.release()
