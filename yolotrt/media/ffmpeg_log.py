"""FFmpeg's log, the only place where some demuxers tell of the data that they skipped.

The log is process-wide, and PyAV keeps it off unless the application asks for it. A demuxer runs
in the thread that calls it, so `av.logging.Capture` round each call gets that source's messages.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import av.logging

_lock = threading.Lock()
_listeners = 0
_undo = ExitStack()


@contextmanager
def warnings_enabled() -> Iterator[None]:
    """Have FFmpeg log warnings and errors, until the last thread has left such a block."""
    global _listeners
    with _lock:
        if not _listeners:
            _enable()
        _listeners += 1
    try:
        yield
    finally:
        with _lock:
            _listeners -= 1
            if not _listeners:
                _undo.close()


def _enable() -> None:
    # PyAV would drop a message that equals the last one, even if that came from another source.
    _undo.callback(av.logging.set_skip_repeated, av.logging.get_skip_repeated())
    av.logging.set_skip_repeated(False)
    wanted = av.logging.get_level()
    if wanted is not None and wanted >= av.logging.WARNING:
        return
    # PyAV passes uncaptured messages to this logger, which must show no more than it did before.
    logger = logging.getLogger("libav")
    shown_from = logging.CRITICAL + 1 if wanted is None else av.logging.adapt_level(wanted)
    _undo.callback(logger.setLevel, logger.level)
    logger.setLevel(max(logger.level, shown_from))
    _undo.callback(_restore_level, wanted)
    av.logging.set_level(av.logging.WARNING)


def _restore_level(level: int | None) -> None:
    if av.logging.get_level() == av.logging.WARNING:  # else the application has set its own since
        av.logging.set_level(level)
