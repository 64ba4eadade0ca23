"""Saves videos as H.264, with a mark by which a later run knows them for its own."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np

from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, cut_back, is_stream, writing, writing_in_place
from yolotrt.overwrite import Kind
from yolotrt.vision.pictures import Pixels

_CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
SUFFIXES = tuple(_CONTAINERS)

_MARK = "yolotrt: detections"
_TIME_BASE = Fraction(1, 90_000)
_KEYFRAME_SECONDS = 4
_BT601, _LIMITED_RANGE = 6, 1  # FFmpeg's tags for what its conversion from BGR gives

_ENCODING = {"preset": "superfast", "crf": "23"}
_LIVE_ENCODING = {**_ENCODING, "tune": "zerolatency"}
_LIVE_THREADS = 4
# A fragmented MP4 needs no index at its end, so it plays up to its last whole second.
_FRAGMENTED = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000"}
_STREAMING = {"mp4": _FRAGMENTED, "mov": _FRAGMENTED, "matroska": {"cluster_time_limit": "1000"}}

AddFrame = Callable[[Pixels, float | None], None]


def _is_marked(path: Path) -> bool:
    with open(path, "rb") as file, av.open(file, "r", format=_container(path)) as video:
        return _MARK in video.metadata.values()


VIDEO = Kind("a video saved by yolotrt", _is_marked)


@contextmanager
def writing_video(path: PathLike, fps: float, *, live: bool = False) -> Iterator[AddFrame]:
    """Give a function that adds a frame, from its BGR pixels and its time in seconds.

    The first frame sets the size, and frames of another size are fitted into it. A frame whose
    time is None, or earlier than the one before, follows that one at `fps`.

    Args:
        path: The file. Its suffix, one of `SUFFIXES`, chooses the container.
        fps: The usual frame rate.
        live: Write in place, and keep the file however the block ends. Otherwise it appears
            whole or not at all.

    Example:
        with writing_video("out.mp4", 25) as add:
            for frame, found in detector.scan("street.mp4"):
                add(draw(frame.image, found), frame.time)
    """
    _container(path)
    with (writing_in_place if live else writing)(path) as file:
        encoder = _Encoder(path, file, fps, live)
        try:
            yield encoder.add
        finally:
            encoder.close()


def _container(path: PathLike) -> str:
    if (suffix := os.path.splitext(path)[1].lower()) not in _CONTAINERS:
        raise YoloTrtError(f"{path}: a video is saved as {', '.join(SUFFIXES)}")
    return _CONTAINERS[suffix]


class _Encoder:
    def __init__(self, path: PathLike, file: BinaryIO, fps: float, live: bool) -> None:
        self._path, self._live, self._sink = path, live, _Sink(file)
        self._rate = Fraction(min(max(fps, 0.01), 1000)).limit_denominator(1001)
        form = _container(path)
        streaming = {"flush_packets": "1", **_STREAMING.get(form, {})}
        self._file = av.open(self._sink, "w", form, streaming if live or is_stream(path) else {})
        self._file.metadata["comment"] = _MARK
        self._stream: Any = self._file.add_stream(
            "h264", self._rate, _LIVE_ENCODING if live else _ENCODING
        )
        # AVI has no timestamps, only frames at a constant rate, of which some may be empty.
        self._clock = _Clock(1 / self._rate if form == "avi" else _TIME_BASE, self._rate)
        self._size: tuple[int, int] | None = None
        self._whole_bytes = 0
        # Ctrl-C may close the file while another thread adds a frame, and FFmpeg would crash.
        self._in_use, self._closed = threading.Lock(), False

    def add(self, pixels: Pixels, time: float | None) -> None:
        with self._in_use, self._checked():
            if self._closed:
                return
            if self._size is None:
                self._size = pixels.shape[1], pixels.shape[0]
                self._configure(*self._size)
            frame = _video_frame(_even(_fitted(pixels, *self._size)))
            frame.pts, frame.time_base = self._clock.stamp(time), self._clock.unit
            self._mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._in_use, self._checked():
            self._closed = True
            with self._file:
                if self._stream.codec_context.is_open:
                    self._mux(self._stream.encode(None))

    def _configure(self, width: int, height: int) -> None:
        codec = self._stream.codec_context
        codec.width, codec.height = width + width % 2, height + height % 2
        codec.pix_fmt, codec.colorspace, codec.color_range = "yuv420p", _BT601, _LIMITED_RANGE
        codec.time_base = self._stream.time_base = self._clock.unit
        codec.gop_size = max(1, round(_KEYFRAME_SECONDS * self._rate))
        codec.max_b_frames = 0  # reordered frames would upset AVI, and uneven timing in MP4
        codec.thread_type = "SLICE" if self._live else "FRAME"
        codec.thread_count = _LIVE_THREADS if self._live else 0

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self._clock.interval  # only the last frame's is used
            self._file.mux(packet)

    @contextmanager
    def _checked(self) -> Iterator[None]:
        """Report a failure in the block, and take a half-written fragment off a recording."""
        try:
            yield
        except av.FFmpegError as error:
            raise YoloTrtError(f"{self._path}: cannot be encoded: {error.strerror}") from error
        if self._sink.error is None:
            self._whole_bytes = self._sink.length
            return
        if self._live:
            cut_back(self._path, self._whole_bytes)
        raise self._sink.error


class _Clock:
    """Turns times in seconds into timestamps that start at 0 and always rise."""

    def __init__(self, unit: Fraction, rate: Fraction) -> None:
        self.unit, self.interval = unit, round(1 / rate / unit)
        self._stamp, self._origin = -self.interval, 0.0
        self._time: float | None = None

    def stamp(self, time: float | None) -> int:
        if time is None or self._time is None or time <= self._time:
            self._stamp += self.interval
            self._origin = (time or 0.0) - self._stamp * self.unit
        else:
            self._stamp = max(self._stamp + 1, round((time - self._origin) / self.unit))
        self._time = time
        return self._stamp


class _Sink:
    """A file for FFmpeg. It keeps a failure to itself, since PyAV would print a traceback."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.length = 0
        self.error: Exception | None = None

    def write(self, data: bytes) -> int:
        if self.error is None:
            try:
                self.length += self._file.write(data)
                self._file.flush()
            except (OSError, YoloTrtError) as error:
                self.error = error
        return len(data)


def _video_frame(pixels: Pixels) -> av.VideoFrame:
    return av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), "bgr24")


def _fitted(pixels: Pixels, width: int, height: int) -> Pixels:
    """Scaled to this size without distortion, between black bars."""
    if pixels.shape[:2] == (height, width):
        return pixels
    scale = min(width / pixels.shape[1], height / pixels.shape[0])
    rows, columns = (max(1, round(side * scale)) for side in pixels.shape[:2])
    top, left = (height - rows) // 2, (width - columns) // 2
    canvas = np.zeros((height, width, 3), np.uint8)
    scaled = _video_frame(pixels).to_ndarray(width=columns, height=rows)
    canvas[top : top + rows, left : left + columns] = scaled
    return canvas


def _even(pixels: Pixels) -> Pixels:
    """With the last row or column doubled if need be, since 4:2:0 video has even sides."""
    rows, columns = pixels.shape[0] % 2, pixels.shape[1] % 2
    return np.pad(pixels, ((0, rows), (0, columns), (0, 0)), "edge") if rows or columns else pixels
