"""Decodes a file twice at once, so that two threads share the conversion of its frames to BGR.

OpenCV converts and copies each frame in the reading thread, which often takes longer than FFmpeg's
threads need to decode it. A frame that is only grabbed costs that thread almost nothing.
"""

from __future__ import annotations

import atexit
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2

from yolotrt.sources.recycling import Recycler
from yolotrt.vision.pictures import Pixels

_WINDOW = 128
_REVIEWS = range(2 * _WINDOW, 16 * _WINDOW + 1, _WINDOW)
"""The first window tells nothing, as a stream reads that far ahead of any detector."""
_AHEAD = 8
_CATCH_UP = 3
"""The second decoder must draw level by this many times the frame at which it began."""


def _clocks() -> tuple[float, float, float]:
    """Seconds that have passed, that our threads have run, and that the cores have been idle."""
    idle = 0.0
    with suppress(OSError):
        idle = float(Path("/proc/uptime").read_text().split()[1])
    return time.perf_counter(), time.process_time(), idle


def would_pay(passed: float, used: float, idle: float, reading: float) -> bool:
    """Whether reading took nearly all of these seconds, with cores to spare for doing it twice."""
    spare = min(idle, cv2.getNumberOfCPUs() * passed - used)
    return reading > 0.85 * passed and spare > 1.25 * used


class PairedCapture:
    """Reads like the capture that it is given, and never waits for the second one.

    `again` opens the same video once more. The caller releases the first capture, after `close`.
    """

    def __init__(self, capture: Any, again: Callable[[], Any]) -> None:
        self._capture, self._again, self.get = capture, again, capture.get
        self._index = 0
        self._clocks, self._reading = _clocks(), 0.0
        self._second: threading.Thread | None = None
        self._converted: deque[tuple[int, Pixels]] = deque()
        self._room = threading.Semaphore(_AHEAD)
        self._alone = False

    def read(self, into: Pixels | None) -> tuple[bool, Pixels | None]:
        began, pixels = time.perf_counter(), None
        while self._converted and self._converted[0][0] <= self._index:
            index, offered = self._converted.popleft()
            pixels = offered if index == self._index and not self._alone else None
        ok, pixels = self._capture.read(into) if pixels is None else (self._capture.grab(), pixels)
        self._index += 1
        self._room.release()
        if not ok:  # past a damaged frame, the two might count differently
            self._alone = True
        elif not (self._second or self._alone):
            self._reading += time.perf_counter() - began
            if not self._index % _WINDOW:
                self._review(pixels.shape)
        return ok, pixels

    def close(self) -> None:
        self._alone = True
        self._room.release()
        if self._second:
            self._second.join()
            atexit.unregister(self.close)

    def _review(self, shape: tuple[int, ...]) -> None:
        before, reading = self._clocks, self._reading
        self._clocks, self._reading = _clocks(), 0.0
        passed, used, idle = (now - then for now, then in zip(self._clocks, before, strict=True))
        if self._index in _REVIEWS and would_pay(passed, used, idle, reading):
            self._second = threading.Thread(
                target=self._convert_odd_frames,
                args=(Recycler(shape), _CATCH_UP * self._index),
                name="yolotrt-video-second",
                daemon=True,
            )
            self._second.start()
            atexit.register(self.close)  # Python aborts at exit if a thread is still inside OpenCV

    def _convert_odd_frames(self, memory: Recycler, deadline: int) -> None:
        capture, level = self._again(), False
        try:
            for index in itertools.count():
                self._room.acquire()
                if self._alone or not capture.grab():
                    return
                if index % 2 and index > self._index + 1:  # else it would come too late
                    ok, pixels = capture.retrieve(memory.take())
                    if not ok:
                        return
                    self._converted.append((index, pixels))
                    level = True
                elif not level and self._index > deadline:  # decoding is the slower part
                    return
        finally:
            capture.release()
