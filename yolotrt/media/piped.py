"""Bytes that can be read only once, from a pipe or a download: a picture, a video or paths."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from yolotrt import files
from yolotrt.errors import YoloTrtError
from yolotrt.media.demuxer import Demuxer
from yolotrt.media.integrity import TAIL_BYTES, Ending
from yolotrt.media.listing import SNIFFED_BYTES, is_animated, listed, sniff
from yolotrt.media.recorded import VideoFile, recorded_frames
from yolotrt.media.source import STDIN, Frame, Reading, Source, spoken
from yolotrt.vision.pictures import read_encoded

_LONGEST_LINE = 1 << 16


class Pipe(Source):
    """Standard input or a named pipe."""

    kind = "pipe"

    def frames(self, reading: Reading) -> Iterator[Frame | YoloTrtError]:
        with ExitStack() as stack:
            if self.target == STDIN:
                descriptor = 0
            else:
                descriptor = stack.enter_context(files.reading(self.target)).fileno()
            stream = ByteStream(partial(self._read, descriptor, reading))
            if stream.holds != "list":
                yield from stream.frames(self.name, reading)
                return
            text = io.TextIOWrapper(io.BufferedReader(stream), "utf-8-sig", "surrogateescape")
            for entry in listed(iter(lambda: text.readline(_LONGEST_LINE), ""), spoken(self.name)):
                try:
                    yield from entry.frames(reading) if isinstance(entry, Source) else [entry]
                except YoloTrtError as error:
                    yield error

    def _read(self, descriptor: int, reading: Reading, size: int) -> bytes:
        """Unlike a buffered file, this holds no lock that Python would wait for as it exits."""
        try:
            return b"" if reading.stop.is_set() else os.read(descriptor, size)
        except OSError as error:
            raise YoloTrtError(f"{spoken(self.name)}: cannot be read: {error.strerror}") from error


class ByteStream(io.RawIOBase):
    """A file over `read`, whose first bytes have been looked at and whose last are remembered."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read, self._start, self._ending = read, b"", Ending()
        # Someone who types a path waits for its result, so a whole line of text is enough.
        while len(self._start) < SNIFFED_BYTES and (block := read(SNIFFED_BYTES)):
            self._start += block
            if block.endswith(b"\n") and sniff(self._start) == "list":
                break
        self._unread, self.holds = self._start, sniff(self._start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        size = min(len(buffer), 1 << 20)
        block, self._unread = self._unread[:size] or self._read(size), self._unread[size:]
        buffer[: len(block)] = block
        tail = (self._ending.tail + block[-TAIL_BYTES:])[-TAIL_BYTES:]
        self._ending = Ending(self._ending.size + len(block), tail)
        return len(block)

    def frames(self, name: str, reading: Reading) -> Iterator[Frame]:
        """Those of the picture or the video that it holds."""
        if self.holds == "picture":
            yield from _picture_frames(
                read_encoded(io.BufferedReader(self), spoken(name)), name, reading
            )
        elif self._start[4:8] == b"ftyp" and b"moov" not in self._start:
            yield from self._from_disk(name, reading)
        else:
            open_video = partial(Demuxer, self, spoken(name), options=_NO_OTHER_INPUT)
            yield from recorded_frames(open_video, name, reading, lambda: self._ending)

    def _from_disk(self, name: str, reading: Reading) -> Iterator[Frame]:
        """An MP4 whose index comes last cannot be read in one pass."""
        with tempfile.TemporaryDirectory(prefix="yolotrt-") as folder:
            path = os.path.join(folder, "video.mp4")
            with files.writing(path) as file:
                shutil.copyfileobj(self, file)
            yield from VideoFile(name, path).frames(reading)


_NO_OTHER_INPUT = {"protocol_whitelist": "none"}
"""Otherwise a playlist in the data could make FFmpeg open any file or address."""


def _picture_frames(data: bytes, name: str, reading: Reading) -> Iterator[Frame]:
    """What begins as a picture can go on as an animated GIF or as Motion JPEG."""
    # A camera's MPO file holds several JPEGs too, and says so.
    jpegs = data.startswith(b"\xff\xd8") and b"\xff\xd9\xff\xd8\xff" in data
    if (jpegs and b"MPF\0" not in data[:_LONGEST_LINE]) or is_animated(io.BytesIO(data)):
        format_ = "mjpeg" if jpegs else "gif"
        open_video = partial(Demuxer, io.BytesIO(data), spoken(name), format=format_)
        yield from recorded_frames(
            open_video, name, reading, partial(Ending, len(data), data[-TAIL_BYTES:])
        )
    else:
        yield Frame(name, 0, data)
