"""Gives a video file a second decoder where that looks likely to pay, for as long as it does."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2

from yolotrt.sources.second_decoder import SecondDecoder
from yolotrt.vision.pictures import Pixels

_WINDOW = 128
"""Frames between reviews. The first tells nothing, as a stream reads that far ahead."""
_CHECK = 64
_CATCH_UP, _RETRY = 3, 8
"""Multiples of the frame at which a trial began: to draw level by, and to try again from."""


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


class Trial:
    """Judges by the outcome, since a virtual machine's idle cores may be at work for others."""

    def __init__(self, index: int, now: float, pace: float) -> None:
        """`pace` is the seconds that a frame took with one decoder."""
        self._since, self._pace = (index, now), pace
        self._deadline, self._level = _CATCH_UP * index, False

    def fails(self, index: int, now: float, helped: bool) -> bool:
        if helped and not self._level:
            self._since, self._level = (index, now), True
        frames = index - self._since[0]
        if not frames or frames % _CHECK:
            return False
        ratio = (now - self._since[1]) / frames / self._pace
        return ratio > 0.9 if self._level else ratio > 1.15 or index > self._deadline


class PairedCapture:
    """Reads like the capture that it is given. `again` opens the same video once more."""

    def __init__(self, capture: Any, again: Callable[[], Any]) -> None:
        self._capture, self._again, self.get = capture, again, capture.get
        self._index = 0
        self._clocks, self._reading, self._last_window = _clocks(), 0.0, math.inf
        self._next_trial: float = 2 * _WINDOW
        self._second: SecondDecoder | None = None
        self._trial: Trial | None = None

    def read(self, into: Pixels | None) -> tuple[bool, Pixels | None]:
        began = time.perf_counter()
        ready = self._second.take(self._index) if self._second else None
        ok, pixels = self._capture.read(into) if ready is None else (self._capture.grab(), ready)
        now = time.perf_counter()
        self._index += 1
        self._reading += now - began
        if not ok:  # past a damaged frame, the two might count differently
            self._next_trial = math.inf
            self.close()
        elif self._trial and self._trial.fails(self._index, now, ready is not None):
            self.close()
        elif not self._index % _WINDOW:
            self._review(pixels.shape)
        return ok, pixels

    def close(self) -> None:
        """Ends the second decoder. The first is the caller's to release."""
        if self._second:
            self._second.close()
        self._second = self._trial = None

    def _review(self, shape: tuple[int, ...]) -> None:
        before, self._clocks = self._clocks, _clocks()
        passed, used, idle = (now - then for now, then in zip(self._clocks, before, strict=True))
        due = self._index >= self._next_trial and not self._second
        if due and would_pay(passed, used, idle, self._reading):
            pace = min(passed, self._last_window) / _WINDOW
            self._trial = Trial(self._index, self._clocks[0], pace)
            self._second = SecondDecoder(self._again, shape, self._index)
            self._next_trial = _RETRY * self._index
        self._reading, self._last_window = 0.0, passed
