"""Cameras and streams: always the newest frame, and a new connection when one is lost."""

from __future__ import annotations

import atexit
import logging
import math
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

from yolotrt.errors import YoloTrtError
from yolotrt.media.conversion import Watch
from yolotrt.media.source import Frame, OnError, Source
from yolotrt.media.urls import PLAYLIST_SUFFIXES, url_path
from yolotrt.media.video import frame_rate, next_pixels, open_capture

log = logging.getLogger("yolotrt")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0
_PLAYLIST_PACE = 0.8
"""Of the time between frames, so that a backlog shrinks."""
_FIRST_REPORT, _REPORT_EVERY = 10.0, 60.0


def connect(source: Source) -> Any:
    return open_capture(source.target, camera=source.kind == "camera", remote=True)


def unreachable(source: Source) -> YoloTrtError:
    if source.kind == "camera":
        remedy = "check that it is plugged in, not in use, and that you may read /dev/video*"
    else:
        remedy = "check the address and the login, and that the server is running"
    return YoloTrtError(f"{source.name}: gives no video; {remedy}")


class _Reader(threading.Thread):
    """Reads one source as fast as it comes, and keeps only its newest frame."""

    def __init__(
        self, source: Source, capture: Any, reconnect: float, changed: threading.Condition
    ) -> None:
        super().__init__(name="yolotrt-live", daemon=True)
        self.source, self.capture, self.reconnect = source, capture, reconnect
        self.changed, self.stop = changed, threading.Event()
        self.newest: Frame | None = None
        self.ended: Exception | None = None
        self.received = self.dropped = 0
        self.last_frame_at = 0.0

    def run(self) -> None:
        try:
            self._follow()
        except Exception as error:  # handed to the thread that takes the frames
            with self.changed:
                self.ended = error
                self.changed.notify()

    def _follow(self) -> None:
        name, pause = self.source.name, _FIRST_PAUSE
        while not self.stop.is_set():
            before, capture, self.capture = self.received, self.capture, None
            capture = connect(self.source) if capture is None else capture
            try:
                self._read(capture)
            finally:
                capture.release()
            if self.stop.is_set():
                return
            if not self.received:
                raise unreachable(self.source)
            if time.monotonic() - self.last_frame_at >= self.reconnect:
                raise YoloTrtError(
                    f"{name}: was lost and not back within {self.reconnect:g} s; check the"
                    " source, or allow more time to reconnect"
                )
            if self.received > before:
                log.warning("%s: connection lost; reconnecting", name)
                pause = _FIRST_PAUSE
            self.stop.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _read(self, capture: Any) -> None:
        fps, before = frame_rate(capture), self.received
        watch = Watch(self.source.name)
        # A playlist comes seconds at a time. Unless it is spread out, most frames would be dropped.
        in_bursts = url_path(str(self.source.target)).endswith(PLAYLIST_SUFFIXES)
        spacing = _PLAYLIST_PACE / fps if in_bursts else 0
        while not self.stop.is_set() and (pixels := next_pixels(capture, True)[0]) is not None:
            if self.received == before > 0:
                log.info("%s: reconnected", self.source.name)
            watch.see(self.received, pixels)
            self.stop.wait(self.last_frame_at + spacing - time.monotonic())
            self.last_frame_at = time.monotonic()
            with self.changed:
                self.dropped += self.newest is not None
                self.newest = Frame(self.source.name, self.received, pixels, fps, live=True)
                self.received += 1
                self.changed.notify()

    def report(self) -> None:
        if self.received:
            log.info(
                "%s: dropped %d of %d frames to stay current",
                *(self.source.name, self.dropped, self.received),
            )


def live_frames(
    sources: Sequence[tuple[Source, Any]], on_error: OnError, reconnect: float = math.inf
) -> Generator[Frame, None, None]:
    """The newest frame of each source in turn. Each comes with its open capture, or None."""
    changed = threading.Condition()
    readers = [_Reader(source, capture, reconnect, changed) for source, capture in sources]

    def stop(patience: float | None = None) -> None:
        for reader in readers:
            reader.stop.set()
        with suppress(KeyboardInterrupt):
            for reader in readers:
                reader.join(patience)

    for reader in readers:
        reader.start()
    atexit.register(stop)  # Python aborts at exit if a thread is still inside OpenCV
    turns, report_at = list(readers), time.monotonic() + _FIRST_REPORT
    try:
        while turns:
            with changed:
                while not (ready := [one for one in turns if one.newest or one.ended]):
                    changed.wait()
                reader = ready[0]
                frame, reader.newest = reader.newest, None
            turns.remove(reader)
            if frame:
                turns.append(reader)
                yield frame
            elif isinstance(reader.ended, YoloTrtError):
                on_error(reader.ended)
            elif reader.ended:
                raise reader.ended
            if time.monotonic() > report_at:
                report_at = time.monotonic() + _REPORT_EVERY
                for reader in turns:
                    if reader.dropped:
                        reader.report()
    finally:
        stop(patience=0.5)  # a stalled source must not hold up the outputs
        if not any(reader.is_alive() for reader in readers):
            atexit.unregister(stop)
        for reader in readers:
            reader.report()
