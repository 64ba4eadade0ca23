"""Writes a format to standard output or to a file."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from yolotrt.cli.outputs.formats import Format
from yolotrt.detections import Detections
from yolotrt.files import writing
from yolotrt.media import Frame

Write = Callable[[Frame, Detections], None]

_FLUSH_INTERVAL = 0.05


@contextmanager
def printing(form: Format, path: str | None, promptly: bool) -> Iterator[Write]:
    """`promptly` flushes every entry, for sources whose next frame may be long in coming."""
    with ExitStack() as stack:
        file = sys.stdout.buffer if path is None else stack.enter_context(writing(path))
        opening, flush_at = form.opening, 0.0

        def write(frame: Frame, found: Detections) -> None:
            nonlocal opening, flush_at
            file.write((opening + form.entry(frame, found)).encode())
            opening = ""
            if (now := time.monotonic()) > flush_at or promptly:
                flush_at = now + _FLUSH_INTERVAL
                file.flush()

        yield write
        file.write((opening + form.closing).encode())
        file.flush()
