"""The pipeline's threads, which end with their job or else before the interpreter does."""

from __future__ import annotations

import atexit
import threading
import time
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import Generic, TypeVar
from weakref import WeakSet

T = TypeVar("T")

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


class Workers(Generic[T]):
    """Calls `work` on each item in up to `most` threads, which start only as they are needed.

    It has no futures, which would hold the GIL for a tenth of the time that a picture may take.
    """

    def __init__(
        self,
        name: str,
        most: int,
        set_up: Callable[[], None],
        work: Callable[[T], None],
        stop: Callable[[], None],
    ) -> None:
        self._name, self._set_up, self._work, self._stop = name, set_up, work, stop
        self._items: SimpleQueue[T | None] = SimpleQueue()
        self._unstarted = iter(range(most))
        self._idle: list[None] = []
        """An entry for each item that a thread has finished, less those submitted since."""

    def submit(self, item: T) -> None:
        self._items.put(item)
        try:
            self._idle.pop()
        except IndexError:
            if next(self._unstarted, None) is not None:
                Threads(self._name, [self._serve], self._stop, may_stall=False)

    def close(self) -> None:
        """The threads end after the items that are waiting."""
        self._items.put(None)

    def _serve(self) -> None:
        self._set_up()
        while (item := self._items.get()) is not None:
            self._work(item)
            del item
            self._idle.append(None)
        self.close()  # for the next thread


@atexit.register
def _end_all() -> None:
    """Python aborts if it finalizes while a daemon thread is inside a C++ library."""
    for threads in list(_running):
        threads.end()
