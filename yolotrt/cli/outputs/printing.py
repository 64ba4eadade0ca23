"""Writes a format to standard output or to a file."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import BinaryIO

from yolotrt.cli.outputs.base import Write
from yolotrt.cli.outputs.formats import Format
from yolotrt.errors import YoloTrtError
from yolotrt.files import blaming, cut_back, is_stream, writing, writing_in_place

_PAUSE = 0.005
"""Seconds for which entries gather after a write."""
_MOST_GATHERED = 128

Append = Callable[[str], None]


@contextmanager
def printing(form: Format, path: str | None, *, live: bool = False) -> Iterator[Write]:
    """Print to a file, or with None to standard output.

    A `live` file is written in place and is complete after every entry. Any other file appears
    whole or not at all.
    """
    in_place = live and path is not None and not is_stream(path)
    with ExitStack() as stack:
        append = stack.enter_context(
            _in_place(form, path) if path and in_place else _in_one_go(form, path, live)
        )
        # On a terminal, results must stay in order with errors and the progress bar.
        if path is not None or not sys.stdout.isatty():
            append = stack.enter_context(_Gatherer(append)).append
        yield lambda frame, found: append(
            (form.any_order and frame.description) or form.entry(frame, found)
        )


@contextmanager
def _in_one_go(form: Format, path: str | None, live: bool) -> Iterator[Append]:
    encoding = sys.stdout.encoding if path is None and sys.stdout.isatty() else "utf-8"
    opening, complete = form.opening, live

    def append(text: str) -> None:
        nonlocal opening
        text, opening = opening + text, ""
        with blaming(path or "standard output"):
            file.write(text.encode(encoding, "backslashreplace"))
            file.flush()

    with nullcontext(sys.stdout.buffer) if path is None else writing(path) as file:
        try:
            yield append
            complete = True
        finally:
            if complete:  # a live source has no end of its own, so what it gave is all there is
                append(form.closing)


@contextmanager
def _in_place(form: Format, path: str) -> Iterator[Append]:
    """Opens the file at the first entry, so that a run with no results keeps the earlier one."""
    file: BinaryIO | None = None
    length, closing = 0, form.closing.encode()

    def append(text: str) -> None:
        nonlocal file, length
        if file is None:
            file, text = stack.enter_context(writing_in_place(path)), form.opening + text
        data = text.encode()
        file.write(data + closing)
        file.flush()
        length += len(data)
        file.seek(length)  # the next entry goes over the closing

    try:
        with ExitStack() as stack:
            yield append
    except YoloTrtError:
        if file is not None:
            cut_back(path, length, closing if length else b"")
        raise


class _Gatherer:
    """Writes each entry at once, or within a few milliseconds if they come faster than that.

    Each write gives up the GIL, which is slow to get back while many threads decode video.
    """

    def __init__(self, append: Append) -> None:
        self._append = append
        self._entries: deque[str] = deque()
        self._error: Exception | None = None
        self._due, self._closed = threading.Event(), threading.Event()
        self._writing = threading.Lock()
        threading.Thread(target=self._keep_flushing, name="yolotrt-print", daemon=True).start()

    def append(self, text: str) -> None:
        self._entries.append(text)
        if self._error or len(self._entries) >= _MOST_GATHERED:
            self._flush()
        elif not self._due.is_set():
            self._due.set()

    def _keep_flushing(self) -> None:
        with suppress(OSError, YoloTrtError):  # the next entry raises it again
            while not self._closed.is_set():
                self._due.wait()
                self._due.clear()
                self._flush()
                self._closed.wait(_PAUSE)

    def _flush(self) -> None:
        with self._writing:
            if self._error:
                raise self._error
            try:
                if entries := [self._entries.popleft() for _ in range(len(self._entries))]:
                    self._append("".join(entries))
            except Exception as error:
                self._error = error
                raise

    def __enter__(self) -> _Gatherer:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._due.set()
        self._flush()
