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
_MP4_STARTS = (b"ftyp", b"mdat", b"wide", b"free")
_NO_OTHER_INPUT = {"protocol_whitelist": "none"}
"""Otherwise a playlist in the data could make FFmpeg open any file or address."""


class Pipe(Source):
    """Standard input or a named pipe."""

    kind = "pipe"

    def frames(self, reading: Reading) -> Iterator[Frame | YoloTrtError]:
        with ExitStack() as stack:
            if self.target == STDIN:
                descriptor = 0
            else:
                descriptor = stack.enter_context(files.reading(self.target)).fileno()
            # Unlike a buffered file, os.read holds no lock that Python would wait for as it exits.
            stream = ByteStream(partial(os.read, descriptor), self.name)
            if stream.holds != "list":
                yield from stream.frames(reading)
                return
            text = io.TextIOWrapper(io.BufferedReader(stream), "utf-8-sig", "surrogateescape")
            for entry in listed(iter(lambda: text.readline(_LONGEST_LINE), ""), spoken(self.name)):
                stream.check()
                try:
                    yield from entry.frames(reading) if isinstance(entry, Source) else [entry]
                except YoloTrtError as error:
                    yield error
            stream.check()


class ByteStream(io.RawIOBase):
    """A file over `read`, whose first bytes have been looked at and whose last are remembered.

    An `OSError` ends it like the end of the data, so that the frames before it are still given.
    """

    def __init__(self, read: Callable[[int], bytes], source: str) -> None:
        self._read, self._source, self._name = read, source, spoken(source)
        self._start, self._ending = b"", Ending()
        self._failure: str | None = None
        # Someone who types a path waits for its result, so a whole line of text is enough.
        while len(self._start) < SNIFFED_BYTES and (block := self._block(SNIFFED_BYTES)):
            self._start += block
            if block.endswith(b"\n") and sniff(self._start) == "list":
                break
        self._unread, self.holds = self._start, sniff(self._start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        size = min(len(buffer), 1 << 20)
        block, self._unread = self._unread[:size] or self._block(size), self._unread[size:]
        buffer[: len(block)] = block
        return len(block)

    def check(self) -> None:
        """Raise the failure that ended the data, if one did."""
        if self._failure:
            raise YoloTrtError(f"{self._name}: cannot be read to its end ({self._failure})")

    def frames(self, reading: Reading) -> Iterator[Frame]:
        """Those of the picture or the video that it holds."""
        try:
            if self.holds == "picture":
                yield from self._picture(reading)
            elif self._start[4:8] in _MP4_STARTS and b"moov" not in self._start:
                yield from self._from_disk(reading)
            else:
                yield from self._video(self, reading)
        except YoloTrtError:
            self.check()
            raise
        self.check()

    def _block(self, size: int) -> bytes:
        try:
            block = b"" if self._failure else self._read(size)
        except OSError as error:
            block, self._failure = b"", error.strerror
        tail = (self._ending.tail + block[-TAIL_BYTES:])[-TAIL_BYTES:]
        self._ending = Ending(self._ending.size + len(block), tail)
        return block

    def _picture(self, reading: Reading) -> Iterator[Frame]:
        data = read_encoded(io.BufferedReader(self), self._name)
        if is_animated(io.BytesIO(data)):
            yield from self._video(io.BytesIO(data), reading)
            return
        self.check()
        # A camera's MPO file holds several JPEGs too, and says so.
        if b"\xff\xd9\xff\xd8\xff" in data and b"MPF\0" not in data[:_LONGEST_LINE]:
            raise YoloTrtError(
                f"{self._name}: holds several JPEGs; pipe their paths, or a video such as"
                " `ffmpeg ... -f matroska -` writes"
            )
        yield Frame(self._source, 0, data)

    def _video(self, file: io.IOBase, reading: Reading) -> Iterator[Frame]:
        open_video = partial(Demuxer, file, self._name, options=_NO_OTHER_INPUT)
        return recorded_frames(open_video, self._source, reading, lambda: self._ending)

    def _from_disk(self, reading: Reading) -> Iterator[Frame]:
        """An MP4 whose index comes last cannot be read in one pass."""
        with tempfile.TemporaryDirectory(prefix="yolotrt-") as folder:
            path = os.path.join(folder, "video.mp4")
            with files.writing(path) as file:
                shutil.copyfileobj(self, file)
            yield from VideoFile(self._source, path).frames(reading)
