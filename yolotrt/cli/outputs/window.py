"""Shows frames with their boxes in OpenCV's windows.

The windows belong to a process of their own. There they answer keys while a camera stalls, and
Qt, which aborts when it has no display, cannot take the run with it.
"""

from __future__ import annotations

import _thread
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

from yolotrt.cli.outputs.base import Background, Write
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.media import Frame
from yolotrt.text import printable
from yolotrt.vision.drawing import draw

_FAULTS = {
    b"missing": "needs OpenCV; run: pip install 'yolotrt[opencv]'",
    b"broken": "needs OpenCV, which fails to load; run `python -c 'import cv2'` to see why",
    b"headless": "needs OpenCV's windows, which this headless build lacks; run: pip uninstall"
    " opencv-python-headless && pip install 'yolotrt[opencv]'",
    b"": "cannot open a window; check that there is a display (DISPLAY), or use --save",
}
_LONGEST_PAUSE = 1.0
"""Seconds. A longer gap in a video's timestamps is not sat through."""
_PATIENCE = 2.0
"""Seconds for which a live run may fail to notice that the user has quit."""


class Windows:
    """Making one raises `YoloTrtError` if no window can be opened. Close it after use.

    Example:
        with closing(Windows()) as windows, windows.showing() as show:
            for frame, found in detector.scan("street.mp4"):
                show(frame, found)
                if windows.quit:
                    break
    """

    def __init__(self) -> None:
        self.quit = False
        """Whether the user has pressed q or Esc, or has closed a window."""
        self._process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("window_process.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)
        self._ended = threading.Event()
        self._shown_at, self._shown_time = 0.0, 0.0
        if fault := _FAULTS.get(self._answers.readline().strip()):
            self.close()
            raise YoloTrtError(f"--show {fault}")

    @contextmanager
    def showing(self) -> Iterator[Write]:
        """A picture waits for a key, a video plays at its own speed, and a camera never waits."""
        newest: dict[str, Future[Any]] = {}

        def write(frame: Frame, found: Detections) -> None:
            if not frame.live:
                self._keep_time(frame)
                self._show(frame, found)
                return
            if not newest:
                threading.Thread(target=self._interrupt_after_quit, daemon=True).start()
            if frame.source not in newest or newest[frame.source].done():
                newest[frame.source] = sender.submit(self._show, frame, found, backlog=sys.maxsize)

        try:
            with Background(1, "show") as sender:
                yield write
        finally:
            self._ended.set()

    def close(self) -> None:
        self._ended.set()
        with suppress(OSError), self._process:
            self._process.kill()

    def _show(self, frame: Frame, found: Detections) -> None:
        title = printable(frame.source)
        window = title if frame.live else "yolotrt"  # recorded sources take turns in one window
        with suppress(OSError):
            request = window, title, draw(frame.image, found), frame.fps is None
            pickle.dump(request, self._requests, pickle.HIGHEST_PROTOCOL)
            self._requests.flush()
            if self._answers.readline():
                return
        if self._process.wait():
            raise YoloTrtError("--show: the window was lost; check the display")
        self.quit = True

    def _keep_time(self, frame: Frame) -> None:
        pause = (frame.time or 0.0) - self._shown_time
        due, now = self._shown_at + min(pause, _LONGEST_PAUSE), time.monotonic()
        time.sleep(max(0.0, due - now))
        self._shown_at, self._shown_time = max(due, now), frame.time or 0.0

    def _interrupt_after_quit(self) -> None:
        """End the run as Ctrl-C would, if it is still waiting for a camera that has stalled."""
        if self._process.wait():
            return
        self.quit = True
        if self._ended.wait(_PATIENCE):
            return
        if sys.platform == "win32":
            _thread.interrupt_main()
        else:  # only a real signal wakes a thread that is waiting
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
