"""Decodes a file once more, to take half of the conversion to BGR off the thread that reads it.

OpenCV converts and copies each frame in the reading thread, which often takes longer than FFmpeg's
threads need to decode it. A frame that is only grabbed costs that thread almost nothing.
"""

from __future__ import annotations

import atexit
import itertools
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from yolotrt.media.recycling import Recycler
from yolotrt.vision.pictures import Pixels

_AHEAD = 8


class SecondDecoder:
    """Catches up from the start, as a seek is not exact, and then converts the odd frames."""

    def __init__(self, again: Callable[[], Any], shape: tuple[int, ...], index: int) -> None:
        """`again` opens the video, in which the first decoder is at `index`."""
        self._index, self._closed = index, False
        self._converted: deque[tuple[int, Pixels]] = deque()
        self._room = threading.Semaphore(index + _AHEAD)
        self._thread = threading.Thread(
            target=self._run, args=(again, shape), name="yolotrt-video-second", daemon=True
        )
        self._thread.start()
        atexit.register(self.close)  # Python aborts at exit if a thread is still inside OpenCV

    def take(self, index: int) -> Pixels | None:
        """The first decoder's next frame, if it is ready. It never has to wait for us."""
        self._index = index
        self._room.release()
        while self._converted and self._converted[0][0] <= index:
            number, pixels = self._converted.popleft()
            if number == index:
                return pixels
        return None

    def close(self) -> None:
        self._closed = True
        self._room.release()
        self._thread.join()
        atexit.unregister(self.close)

    def _run(self, again: Callable[[], Any], shape: tuple[int, ...]) -> None:
        capture, memory = again(), Recycler(shape)
        try:
            for index in itertools.count():
                self._room.acquire()
                if self._closed or not capture.grab():
                    return
                if index % 2 and index > self._index + 1:  # else it would come too late
                    ok, pixels = capture.retrieve(memory.take())
                    if not ok:
                        return
                    self._converted.append((index, pixels))
        finally:
            capture.release()
