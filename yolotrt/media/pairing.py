"""Gives a video file a second decoder where that looks likely to pay, for as long as it does."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2

from yolotrt.media.conversion import CONVERTS_ALL
from yolotrt.media.second_decoder import SecondDecoder
from yolotrt.vision.pictures import Pixels

_WINDOW = 128
_FIRST_START, _LAST_START = 2 * _WINDOW, 16 * _WINDOW
"""A stream reads one window ahead of any detector, and a late start has much to catch up on."""
_CATCH_UP = 3
"""The second decoder must draw level by this many times the frame at which it began."""
_QUICK = 0.4e-3
"""Seconds for a frame, below which Python's work on it would take up the gain."""


def _clocks() -> tuple[float, float, float]:
    """Seconds that have passed, that our threads have run, and that the cores have been idle."""
    idle = 0.0
    with suppress(OSError):
        idle = float(Path("/proc/uptime").read_text().split()[1])
    return time.perf_counter(), time.process_time(), idle


def would_pay(passed: float, used: float, idle: float, reading: float) -> bool:
    """Whether reading took nearly all of a window's seconds, with the cores to do it twice."""
    spare = min(idle, cv2.getNumberOfCPUs() * passed - used)
    # Twice our work must fit in half of the cores, as the others are often only hyperthreads.
    return reading > max(0.85 * passed, _QUICK * _WINDOW) and spare > 3 * used


class Trial:
    """Judges by the outcome, since a virtual machine's idle cores may be at work for others."""

    def __init__(self, index: int, pace: float) -> None:
        """`pace` is the seconds that a frame took with one decoder."""
        self._deadline, self._pace = _CATCH_UP * index, pace
        self._level: tuple[int, float] | None = None

    def fails(self, index: int, now: float, helped: bool) -> bool:
        if self._level is None:  # catching up slows the first decoder, also where it pays later
            self._level = (index, now) if helped else None
            return index > self._deadline
        frames, seconds = index - self._level[0], now - self._level[1]
        return not frames % _WINDOW and seconds > 0.95 * frames * self._pace


class PairedCapture:
    """Reads like the capture that it is given. `again` opens the same video once more."""

    def __init__(self, capture: Any, again: Callable[[], Any]) -> None:
        self._capture, self._again, self.get = capture, again, capture.get
        self._index = 0
        self._clocks, self._reading, self._last_window = _clocks(), 0.0, math.inf
        self._may_start = CONVERTS_ALL  # else two decoders could give different frames
        self._second: SecondDecoder | None = None
        self._trial: Trial | None = None

    def read(self, into: Pixels | None) -> tuple[bool, Pixels | None]:
        began = time.perf_counter()
        ready = self._second.take(self._index) if self._second else None
        ok, pixels = self._capture.read(into) if ready is None else (self._capture.grab(), ready)
        now = time.perf_counter()
        self._index += 1
        self._reading += now - began
        # Past a damaged frame, the two might count differently.
        if not ok or (self._trial and self._trial.fails(self._index, now, ready is not None)):
            self.close()
        elif self._may_start and self._index <= _LAST_START and not self._index % _WINDOW:
            self._review(pixels.shape)
        return ok, pixels

    def close(self) -> None:
        """Ends the second decoder for good. The first is the caller's to release."""
        if self._second:
            self._second.close()
        self._second, self._trial, self._may_start = None, None, False

    def _review(self, shape: tuple[int, ...]) -> None:
        before, self._clocks = self._clocks, _clocks()
        passed, used, idle = (now - then for now, then in zip(self._clocks, before, strict=True))
        if self._index >= _FIRST_START and would_pay(passed, used, idle, self._reading):
            self._trial = Trial(self._index, min(passed, self._last_window) / _WINDOW)
            self._second = SecondDecoder(self._again, shape, self._index)
            self._may_start = False
        self._reading, self._last_window = 0.0, passed
