"""FFmpeg's log, the only place where some demuxers tell of the data that they skipped.

The log is process-wide, and PyAV keeps it off unless the application asks for it. A demuxer runs
in the thread that calls it, so `av.logging.Capture` round each call gets that source's messages.

While the log is on, every decoder takes the GIL many times a frame, which halves a GPU's rate. So
it is on only while some thread is `listening`.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack

import av.logging

_QUIET = -8
"""FFmpeg's level at which it prints nothing."""


class _Shared:
    """A block that many threads can be in. The first sets things up, and the last undoes that."""

    def __init__(self, set_up: Callable[[ExitStack], None]) -> None:
        self._set_up, self._undo = set_up, ExitStack()
        self._lock, self._inside = threading.RLock(), 0

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside == 1:
                self._set_up(self._undo)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


class WarningLog:
    """Gives warnings to the threads that are `listening`, inside a block of `prepared`."""

    def __init__(self) -> None:
        self.prepared, self.listening = _Shared(self._prepare), _Shared(self._listen)
        self._is_ours = False

    def _prepare(self, undo: ExitStack) -> None:
        # PyAV would drop a message that equals the last one, even if that came from another source.
        undo.callback(av.logging.set_skip_repeated, av.logging.get_skip_repeated())
        av.logging.set_skip_repeated(False)
        wanted = av.logging.get_level()
        self._is_ours = wanted is None
        if wanted is not None and wanted >= av.logging.WARNING:
            return
        # PyAV passes uncaptured messages to this logger, which must show no more than before.
        logger = logging.getLogger("libav")
        shown_from = logging.CRITICAL + 1 if wanted is None else av.logging.adapt_level(wanted)
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(max(logger.level, shown_from))
        if self._is_ours:
            undo.callback(av.logging.set_libav_level, av.logging.INFO)
            av.logging.set_libav_level(_QUIET)
        undo.callback(_if_unchanged, av.logging.set_level, wanted)
        av.logging.set_level(av.logging.WARNING)

    def _listen(self, undo: ExitStack) -> None:
        # With a level of None, PyAV would fail on a message that another thread has under way.
        if self._is_ours:
            undo.callback(_if_unchanged, av.logging.restore_default_callback)
            _if_unchanged(av.logging.set_level, av.logging.WARNING)


def _if_unchanged(action: Callable[..., None], *arguments: object) -> None:
    """The application may have set a level of its own meanwhile."""
    if av.logging.get_level() == av.logging.WARNING:
        action(*arguments)


warning_log = WarningLog()
