"""Decodes videos with OpenCV's FFmpeg, and notices the ones that are cut short or damaged."""

from __future__ import annotations

import itertools
import os
import struct
import sys
import tempfile
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import cv2

from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, file_stamp, reading
from yolotrt.media.conversion import Watch
from yolotrt.media.pairing import PairedCapture
from yolotrt.media.recycling import Recycler
from yolotrt.media.source import Frame, Source
from yolotrt.media.urls import TIMEOUT
from yolotrt.vision.pictures import Pixels, check_size

USUAL_FPS = 25.0
_BAD_FRAMES_IN_A_ROW = 250
_FRAMES_A_TASK = 6
_PACKETS_COUNTED = 256


def quiet_ffmpeg() -> None:
    """Silence FFmpeg, whose messages can quote URLs. OpenCV reads this when it opens a video."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


def open_capture(target: str | int, *, camera: bool = False, remote: bool = False) -> Any:
    """A `cv2.VideoCapture`, open or not. Naming the back end keeps the URL out of OpenCV's log."""
    quiet_ffmpeg()
    if camera:
        return cv2.VideoCapture(target, cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY)
    limit = int(TIMEOUT * 1000) if remote else 0
    settings = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, limit, cv2.CAP_PROP_READ_TIMEOUT_MSEC, limit]
    # Every frame waits for all these threads, so where cores are plenty some are left for ours.
    # Each also delays a live picture by one frame.
    cores = cv2.getNumberOfCPUs()
    most = 4 if remote else min(max(cores * 3 // 4, 8), 16)
    settings += [cv2.CAP_PROP_N_THREADS, min(cores, most)]
    capture = cv2.VideoCapture(target, cv2.CAP_FFMPEG, settings)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # not the default in every release
    return capture


@contextmanager
def ffmpeg_path(path: PathLike) -> Iterator[str]:
    """A name that FFmpeg takes for a file, also if the path has a colon or is not UTF-8."""
    name = os.path.abspath(path)
    if name.isprintable() and "%" not in name:
        yield name
        return
    suffix = os.path.splitext(name)[1]
    with tempfile.TemporaryDirectory() as folder:
        link = os.path.join(folder, "video" + (suffix if suffix[1:].isalnum() else ""))
        os.symlink(name, link)
        yield link


@contextmanager
def open_video(path: PathLike) -> Iterator[Any]:
    with reading(path), ffmpeg_path(path) as name:
        capture = open_capture(name)
        try:
            yield capture
        finally:
            capture.release()


def frame_rate(capture: Any) -> float:
    fps: float = capture.get(cv2.CAP_PROP_FPS)
    return fps if 0 < fps <= 1000 else USUAL_FPS


def stated_frames(capture: Any) -> int:
    """The number of frames that the header states or implies, or 0."""
    count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
    return int(count) if 0 < count < 1e9 else 0


def count_frames(path: PathLike) -> int:
    with suppress(YoloTrtError), open_video(path) as capture:
        return stated_frames(capture)
    return 0


def estimate_frames(path: PathLike) -> int | None:
    """As stated, or else by its packets, which are not decoded. None if those are many."""
    with suppress(YoloTrtError), open_video(path) as capture:
        if stated := stated_frames(capture):
            return stated
        capture.set(cv2.CAP_PROP_FORMAT, -1)
        packets: int = sum(itertools.islice(iter(capture.grab, False), _PACKETS_COUNTED))
        return packets if packets < _PACKETS_COUNTED else None
    return 0


def file_frames(source: Source) -> Generator[Frame, None, None]:
    """Every frame of a video file. The error of a faulty file comes after its readable frames."""
    stamp = file_stamp(source.target)

    def again() -> Any:
        second = open_capture(file)
        if file_stamp(file) != stamp:  # it could give other frames
            second.release()
        return second

    with (
        open_video(source.target) as first,
        ffmpeg_path(source.target) as file,
        closing(PairedCapture(first, again)) as capture,
    ):
        frames = all_frames(capture, source.name, file=file)
        if not is_cut_short(source.target):
            yield from frames
            return
        with suppress(YoloTrtError):
            yield from frames
    raise YoloTrtError(f"{source.name}: is cut short, so frames are missing; copy it again")


def next_pixels(
    capture: Any, remote: bool, into: Pixels | None = None
) -> tuple[Pixels | None, bool]:
    """The next frame that can be decoded, or None at the end, and whether any was passed over."""
    for attempt in range(_BAD_FRAMES_IN_A_ROW):
        asked = time.monotonic()
        ok, pixels = capture.read(into)
        if ok:
            return pixels, attempt > 0
        if remote and time.monotonic() - asked > 1:  # a timeout, as against one damaged frame
            return None, True
    return None, False


def all_frames(
    capture: Any, name: str, remote: bool = False, file: str | None = None
) -> Generator[Frame, None, None]:
    """The frames of an open capture, going on past those that cannot be decoded."""
    fps, stated, damaged = frame_rate(capture), stated_frames(capture), None
    width, height = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
    if width > 0 and height > 0:
        check_size(int(width), int(height), name)
    memory: Recycler | None = None
    watch = Watch(name, file)
    for index in itertools.count():
        pixels, skipped = next_pixels(capture, remote, memory.take() if memory else None)
        if skipped and damaged is None:
            damaged = index
        if pixels is None:
            break
        watch.see(index, pixels)
        memory = memory or Recycler(pixels.shape)
        yield Frame(name, index, pixels, fps)
    if not index:
        raise YoloTrtError(
            f"{name}: is not a picture or video that can be decoded, or is cut short; copy it"
            " again or convert it to H.264"
        )
    # Sound files can state too many frames, but a broken download leaves no other sign.
    if remote and index < stated - 2 * fps:
        raise YoloTrtError(f"{name}: ended after {index} of {stated} frames; download it first")
    if damaged is not None:
        raise YoloTrtError(
            f"{name}: is damaged at frame {damaged}, so frames are missing; copy it again"
        )


def is_cut_short(path: PathLike) -> bool:
    """Whether an MP4, AVI or Matroska file ends before its own structure says that it does.

    The frame count cannot tell: edit lists and variable rates make it wrong for sound files."""
    with reading(path) as file, suppress(struct.error):
        size, start = os.fstat(file.fileno()).st_size, file.read(256)
        if start[:4] == b"RIFF":
            (length,) = struct.unpack_from("<I", start, 4)
            return bool(size < length + 8 < 0xFFFFFFFF)
        if start[:4] == b"\x1a\x45\xdf\xa3" and (at := start.find(b"\x18\x53\x80\x67\x01")) > 0:
            length = int.from_bytes(start[at + 5 : at + 12], "big")
            return size < at + 12 + length < 1 << 55
        at = 0
        while start[4:8] == b"ftyp" and at < size:
            file.seek(at)
            length, kind, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
            length = long_length if length == 1 else length
            if length < 8:
                break
            at += length
            if at > size and kind in (b"mdat", b"moov", b"moof"):
                return True
    return False


def ahead(frames: Generator[Frame, None, None]) -> Iterator[Frame]:
    """The same frames, decoded by a thread of their own a few steps before they are wanted."""
    decoded: SimpleQueue[Frame | BaseException | None] = SimpleQueue()

    def decode() -> None:  # a task for each frame would take a twentieth of the thread's time
        try:
            for _ in range(_FRAMES_A_TASK):
                decoded.put(next(frames, None))
        except BaseException as error:
            decoded.put(error)

    with closing(frames), ThreadPoolExecutor(1, "yolotrt-video") as pool:
        pool.submit(decode)
        while True:
            pool.submit(decode)
            for _ in range(_FRAMES_A_TASK):
                if isinstance(frame := decoded.get(), BaseException):
                    raise frame
                if frame is None:
                    return
                yield frame
