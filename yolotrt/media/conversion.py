"""Notices interlaced frames, which OpenCV before 5.1 fails to convert to BGR.

It reports success, and gives its buffer as it was: blank, or with an earlier frame.
"""

from __future__ import annotations

import logging
import os
import subprocess
import sys

import cv2

from yolotrt.errors import YoloTrtError
from yolotrt.vision.pictures import Pixels

CONVERTS_ALL = (cv2.getVersionMajor(), cv2.getVersionMinor()) >= (5, 1)

_CAUSE = (
    f"OpenCV {cv2.__version__} cannot convert interlaced video; run:"
    " pip install 'opencv-python-headless>=5.1'"
)
_REPEATS_IN_A_FILE, _REPEATS_IN_A_STREAM = 2, 25
_PROBE = """
import sys, cv2
capture = cv2.VideoCapture(sys.argv[1], cv2.CAP_FFMPEG)
for _ in range(int(sys.argv[2])):
    capture.grab()
capture.read()
"""

log = logging.getLogger("yolotrt")


class Watch:
    """Equal frames are suspect. Only FFmpeg's log can tell them from a picture that is still."""

    def __init__(self, name: str, file: str | None = None) -> None:
        self._name, self._file = name, file
        self._rows, self._repeats, self._quiet_until = b"", 0, 0

    def see(self, index: int, pixels: Pixels) -> None:
        if CONVERTS_ALL or index < self._quiet_until:
            return
        rows = pixels[:: len(pixels) // 16 + 1].tobytes()
        self._rows, self._repeats = rows, self._repeats + 1 if rows == self._rows else 0
        if self._file and self._repeats == _REPEATS_IN_A_FILE:
            failed = _conversion_fails(self._file, index)
            if failed:
                raise YoloTrtError(f"{self._name}: gives wrong frames, because {_CAUSE}")
            if failed is not None:  # each look decodes from the start, so they get rarer
                self._repeats, self._quiet_until = 0, 4 * index + 256
        elif self._repeats == _REPEATS_IN_A_STREAM:
            log.warning("%s: its frames do not change, perhaps because %s", self._name, _CAUSE)
            self._quiet_until = sys.maxsize


def _conversion_fails(file: str, index: int) -> bool | None:
    """Asks another process, whose log we can read. None if that could not be done."""
    if hasattr(sys, "frozen"):  # the executable is an application, not Python
        return None
    variables = {k: v for k, v in os.environ.items() if k != "OPENCV_FFMPEG_LOGLEVEL"}
    command = [sys.executable, "-c", _PROBE, file, str(index)]
    probe = subprocess.run(command, cwd="/", env=variables, capture_output=True)
    return None if probe.returncode else b"convert interlaced" in probe.stderr
