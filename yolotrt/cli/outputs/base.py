"""What an output is, and how its failure is kept from harming the others."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Any

from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.media import Frame
from yolotrt.media.source import OnError

THREADS = min(16, os.cpu_count() or 1)

Write = Callable[[Frame, Detections], None]
Output = AbstractContextManager[Write]
"""Entering it opens the output. If its block raises, the run is incomplete."""


class Exhausted(YoloTrtError):
    """An output has nothing left to write to, for reasons that it has already reported."""


class Isolated:
    """An open output whose failure is reported and ends nothing but itself."""

    def __init__(self, output: Output, on_error: OnError) -> None:
        self._stack, self._on_error, self.failed = ExitStack(), on_error, False
        try:
            self._write = self._stack.enter_context(output)
        except YoloTrtError as error:
            self._fail(error)

    def write(self, frame: Frame, found: Detections) -> None:
        if not self.failed:
            try:
                self._write(frame, found)
            except YoloTrtError as error:
                self._fail(error)

    def __enter__(self) -> Isolated:
        return self

    def __exit__(self, *raised: Any) -> None:
        try:
            self._stack.__exit__(*raised)
        except YoloTrtError as error:
            self._fail(error)

    def _fail(self, error: YoloTrtError) -> None:
        self.failed = True
        with suppress(YoloTrtError), self._stack:
            raise error  # the output must see that it is incomplete
        if not isinstance(error, Exhausted):
            self._on_error(error)


class Background:
    """Threads that do an output's slow work, and whose errors are raised in the caller's."""

    def __init__(self, threads: int, name: str) -> None:
        self._pool = ThreadPoolExecutor(threads, f"yolotrt-{name}")
        self._jobs: deque[Future[Any]] = deque()

    def submit(self, task: Callable[..., Any], *arguments: Any, backlog: int) -> Future[Any]:
        """Start a job, once fewer than `backlog` are unfinished."""
        self._wait(backlog - 1)
        self._jobs.append(job := self._pool.submit(task, *arguments))
        return job

    def unfinished(self) -> int:
        self._wait(len(self._jobs))
        return len(self._jobs)

    def _wait(self, leaving: int) -> None:
        while len(self._jobs) > leaving or (self._jobs and self._jobs[0].done()):
            self._jobs.popleft().result()

    def __enter__(self) -> Background:
        return self

    def __exit__(self, *_: object) -> None:
        with self._pool:
            self._wait(0)
