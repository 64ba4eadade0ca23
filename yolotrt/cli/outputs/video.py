"""Writes a video that appears whole or not at all."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from yolotrt.errors import YoloTrtError
from yolotrt.files import writing
from yolotrt.media.video import count_frames, ffmpeg_path, is_cut_short, quiet_ffmpeg
from yolotrt.vision.pictures import Pixels

# OpenCV's wheels have no H.264 encoder.
CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".avi": "MJPG"}


@contextmanager
def video_writer(
    path: str, fps: float, size: tuple[int, int]
) -> Iterator[Callable[[Pixels], None]]:
    """Frames of another width and height than `size` are scaled to it."""
    failure = YoloTrtError(f"{path}: cannot be written; check that the disk has room")
    width, height = size
    count = 0
    # A pool does not wait for a thread that it was starting at Ctrl-C, and OpenCV would crash.
    in_use = threading.Lock()

    def write(pixels: Pixels) -> None:
        nonlocal count
        frame = pixels if pixels.shape[:2] == (height, width) else cv2.resize(pixels, size)
        if width % 2 or height % 2:  # OpenCV would cut off the odd row or column
            frame = cv2.copyMakeBorder(frame, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        with in_use:
            if writer.write(frame) is False:  # OpenCV 4 gives None
                raise failure
        count += 1

    quiet_ffmpeg()
    codec = cv2.VideoWriter.fourcc(*CODECS[os.path.splitext(path)[1].lower()])
    even = (width + width % 2, height + height % 2)
    with writing(path) as file, tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, "video" + os.path.splitext(path)[1])
        scratch.touch()
        with ffmpeg_path(scratch) as name:
            writer = cv2.VideoWriter(name, cv2.CAP_FFMPEG, codec, round(fps, 3), even)
            try:
                if not writer.isOpened():
                    raise YoloTrtError(
                        f"{path}: cannot be written as a {width}x{height} video; check that the"
                        " disk has room, or save it as .avi"
                    )
                yield write
            finally:
                with in_use:
                    writer.release()
        # OpenCV does not report every failed write, so the file is read back.
        if count_frames(scratch) != count or is_cut_short(scratch):
            raise failure
        file.write(scratch.read_bytes())
