"""The program behind `--show`. It runs as a script, and imports nothing of yolotrt.

It reads pickled requests from standard input and answers each with one line. It exits with 0
when its input ends or the user quits.
"""

from __future__ import annotations

import os
import pickle
import queue
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

_QUIT_KEYS = (ord("q"), ord("Q"), 27)
_POLL_MILLISECONDS = 5
_FIRST_WIDTH, _FIRST_HEIGHT = 1280, 720


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    answers = os.dup(1)
    os.dup2(2, 1)  # GUI libraries print messages of their own
    try:
        import cv2
    except ImportError as error:
        os.write(answers, b"missing\n" if error.name == "cv2" else b"broken\n")
        return
    try:
        cv2.waitKey(1)
    except cv2.error:
        os.write(answers, b"headless\n")
        return
    cv2.namedWindow("yolotrt")  # with no display, this raises or aborts
    cv2.destroyAllWindows()
    os.write(answers, b"ready\n")
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read, args=[requests], daemon=True).start()
    _serve(cv2, requests, answers)


def _read(requests: queue.SimpleQueue[Any]) -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    os._exit(0)


def _serve(cv2: Any, requests: queue.SimpleQueue[Any], answers: int) -> None:
    was_visible: dict[str, bool] = {}
    awaiting_key = False
    while True:
        with suppress(queue.Empty):
            window, title, pixels, awaiting_key = requests.get(timeout=_POLL_MILLISECONDS / 1000)
            if window not in was_visible:
                was_visible[window] = False
                _open(cv2, window, *pixels.shape[:2])
            cv2.setWindowTitle(window, title)
            cv2.imshow(window, pixels)
            if not awaiting_key:
                os.write(answers, b"shown\n")
        if (key := cv2.waitKey(1)) in _QUIT_KEYS:
            return
        if key >= 0 and awaiting_key:
            awaiting_key = False
            os.write(answers, b"shown\n")
        for window, before in was_visible.items():
            was_visible[window] = _is_visible(cv2, window)
            if before and not was_visible[window]:
                return


def _open(cv2: Any, window: str, height: int, width: int) -> None:
    scale = min(1, _FIRST_WIDTH / width, _FIRST_HEIGHT / height)
    cv2.namedWindow(window, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
    cv2.resizeWindow(window, max(1, round(scale * width)), max(1, round(scale * height)))


def _is_visible(cv2: Any, window: str) -> bool:
    try:
        return bool(cv2.getWindowProperty(window, cv2.WND_PROP_VISIBLE) > 0)
    except cv2.error:  # the last window was closed
        return False


if __name__ == "__main__":
    main()
    os._exit(0)  # Python's own exit would wait for the thread that reads standard input
