"""Standard input and other pipes, which can hold a picture, a video or a list of paths."""

from __future__ import annotations

import io
import os
import select
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from yolotrt.errors import YoloTrtError
from yolotrt.files import reading
from yolotrt.media.listing import SNIFFED_BYTES, listed, sniff
from yolotrt.media.source import STDIN, Frame, Source
from yolotrt.media.video import ahead, all_frames, open_capture
from yolotrt.vision.pictures import read_encoded

_LONGEST_LINE = 1 << 16


class _Pipe(io.RawIOBase):
    """A descriptor whose first bytes can be looked at, and that ends when `stop` is set."""

    def __init__(self, descriptor: int, stop: threading.Event) -> None:
        self._descriptor, self._stop = descriptor, stop
        self.start = b""
        # Someone who types a path waits for its result, so a whole line of text is enough.
        while len(self.start) < SNIFFED_BYTES and (block := self._block(SNIFFED_BYTES)):
            self.start += block
            if block.endswith(b"\n") and sniff(self.start) == "list":
                break
        self._unread = self.start

    def _block(self, size: int) -> bytes:
        while not self._stop.is_set():
            if select.select([self._descriptor], [], [], 0.1)[0]:
                return os.read(self._descriptor, size)
        return b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        size = min(len(buffer), 1 << 20)
        block, self._unread = self._unread[:size] or self._block(size), self._unread[size:]
        buffer[: len(block)] = block
        return len(block)


def piped(source: Source, stop: threading.Event) -> Iterator[Frame | Source | YoloTrtError]:
    """The frames in a pipe, or the sources that it lists, as they arrive."""
    name = "standard input" if source.target == STDIN else source.name
    with ExitStack() as stack:
        if source.target == STDIN:
            descriptor = 0
        else:
            descriptor = stack.enter_context(reading(source.target)).fileno()
        pipe = _Pipe(descriptor, stop)
        kind = sniff(pipe.start)
        if kind == "list":
            text = io.TextIOWrapper(io.BufferedReader(pipe), "utf-8-sig", "surrogateescape")
            yield from listed(iter(lambda: text.readline(_LONGEST_LINE), ""), name)
        elif kind == "picture":
            data = read_encoded(io.BufferedReader(pipe), name)
            if b"\xff\xd9\xff\xd8\xff" in data and b"MPF\0" not in data[:_LONGEST_LINE]:
                raise YoloTrtError(
                    f"{name}: holds several JPEGs; pipe their paths, or a video such as"
                    " `ffmpeg ... -f matroska -` writes"
                )
            yield Frame(source.name, 0, data)
        else:
            capture = open_capture(stack.enter_context(_forwarded(pipe)))
            stack.callback(capture.release)
            yield from ahead(all_frames(capture, source.name))


@contextmanager
def _forwarded(pipe: _Pipe) -> Iterator[str]:
    """FFmpeg's name for a new pipe that also holds the bytes that were looked at."""
    outlet, inlet = os.pipe()

    def forward() -> None:
        with suppress(OSError), open(inlet, "wb") as file:
            while block := pipe.read(1 << 16):
                file.write(block)
                file.flush()

    threading.Thread(target=forward, name="yolotrt-pipe", daemon=True).start()
    try:
        yield f"pipe:{outlet}"
    finally:
        os.close(outlet)
