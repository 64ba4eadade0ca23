"""The pipeline's threads, which end with their job or else before the interpreter does."""

from __future__ import annotations

import atexit
import threading
import time
from collections.abc import Callable, Iterable
from weakref import WeakSet

_RELEASE_SECONDS = 1.0

_running: WeakSet[Threads] = WeakSet()


class Threads:
    """Runs each task in a thread. `stop` makes the tasks return, and may be called again.

    Threads that `may_stall`, as on a silent pipe, are waited for only briefly.
    """

    def __init__(
        self,
        name: str,
        tasks: Iterable[Callable[[], None]],
        stop: Callable[[], None],
        *,
        may_stall: bool,
    ) -> None:
        self._stop, self._may_stall = stop, may_stall
        self._threads = [
            threading.Thread(target=self._run, args=[task], name=f"yolotrt-{name}", daemon=True)
            for task in tasks
        ]
        _running.add(self)
        for thread in self._threads:
            thread.start()

    def _run(self, task: Callable[[], None]) -> None:
        """As a method, this keeps the object in `_running` for as long as a thread lives."""
        task()

    def end(self) -> None:
        self._stop()
        deadline = time.monotonic() + _RELEASE_SECONDS
        for thread in self._threads:
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0) if self._may_stall else None)


@atexit.register
def _end_all() -> None:
    """Python aborts if it finalizes while a daemon thread is inside a C++ library."""
    for threads in list(_running):
        threads.end()
