"""Many pictures in order, with decoding, upload, the network and postprocessing overlapped."""

from __future__ import annotations

import operator
import os
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes import Runtime
from yolotrt.vision.pictures import ENCODED_TYPES
from yolotrt.vision.postprocess import Candidates

LONG = 256
"""From this many pictures on, a wide batch is worth its own engine."""

_REVIEWS = (LONG, 2 * LONG, 4 * LONG)
"""More than one, as a new detector sets up its lanes and memory during the first pictures."""
_PATIENCE = 0.05
"""Seconds with nothing under way, after which a batch goes without being full."""
_TURN = 50e-6
"""Seconds for which the caller may hold the GIL, between results, while we are behind."""
_DECODERS = min(os.cpu_count() or 1, 32)

Result = Detections | YoloTrtError


def _sharing(results: list[Result]) -> Iterator[Result]:
    """For a caller with time to spare, whose work on a batch would hold up the source's thread."""
    since = time.perf_counter()
    for result in results:
        yield result
        if time.perf_counter() - since > _TURN:
            time.sleep(1e-6)  # the shortest that lets a waiting thread wake
            since = time.perf_counter()


class _Pace:
    """With no length to go by, a wide batch pays if both source and caller keep waiting for us."""

    def __init__(self) -> None:
        self.caller_waits = 0
        self.source_waited = 0.0
        """Seconds since the last review."""
        self._reviewed = time.perf_counter()

    def outruns_us(self, count: int, now: float) -> bool:
        if count not in _REVIEWS:
            return False
        share = self.source_waited / (now - self._reviewed)
        self._reviewed, self.source_waited = now, 0.0
        return share > 1 / 2 and self.caller_waits > count // 16


class Stream:
    """A thread pulls pictures and groups them. Pools decode them and run the groups."""

    def __init__(
        self,
        runtime: Runtime,
        logit_threshold: float,
        finish: Callable[[Candidates], list[Detections]],
        batch: int | None,
    ) -> None:
        self._runtime, self._logit_threshold, self._finish, self._chosen = (
            runtime,
            logit_threshold,
            finish,
            batch,
        )
        self._decoders = ThreadPoolExecutor(_DECODERS, "yolotrt-decode", runtime.adopt_thread)
        self._runners = ThreadPoolExecutor(runtime.depth(1), "yolotrt-run", runtime.adopt_thread)
        self._jobs: queue.SimpleQueue[Future[list[Result]] | BaseException | None]
        self._jobs = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._group: list[Any] = []
        self._batch = 1
        self._ahead = 0
        self._room = threading.Semaphore(0)
        self._stopped = False
        self._encoded = False

    def results(self, pictures: Iterable[Any]) -> Generator[Result, None, None]:
        """One result a picture. What the iterable raises comes after the results before it."""
        stated = operator.length_hint(pictures)
        self._resize(self._runtime.widen(self._chosen) if stated >= LONG or self._chosen else 1)
        pace = _Pace()
        threading.Thread(
            target=self._feed, args=(pictures, stated, pace), name="yolotrt-read", daemon=True
        ).start()
        try:
            while (job := self._next_job()) is not None:
                if isinstance(job, BaseException):
                    raise job
                waited = not job.done()
                pace.caller_waits += waited
                results = job.result()
                self._room.release(len(results))
                # Among a pool of decoders, one more turn at the GIL costs more than it gives.
                shared = waited and len(results) > 1 and not self._encoded
                yield from _sharing(results) if shared else results
        finally:
            self._stopped = True
            self._room.release()
            for pool in (self._runners, self._decoders):
                pool.shutdown(wait=False, cancel_futures=True)

    def _next_job(self) -> Future[list[Result]] | BaseException | None:
        while True:
            try:
                return self._jobs.get(timeout=_PATIENCE)
            except queue.Empty:
                self._flush()

    def _resize(self, batch: int) -> None:
        self._flush()
        self._batch = batch
        batches = self._runtime.depth(batch) + (4 if self._encoded else 2)
        ahead = max(batches * batch, 2 * _DECODERS)
        if ahead > self._ahead:
            self._room.release(ahead - self._ahead)
            self._ahead = ahead

    def _feed(self, pictures: Iterable[Any], stated: int, pace: _Pace) -> None:
        ending, narrow = None, self._batch == 1 and not self._chosen
        idle = isinstance(pictures, Sequence | np.ndarray)  # no cores are busy making them
        try:
            for count, picture in enumerate(pictures):
                given = time.perf_counter()
                self._room.acquire()
                if self._stopped:
                    return
                if narrow and pace.outruns_us(count, given):
                    narrow = False
                    self._resize(self._runtime.widen(None))
                self._add(picture, idle)
                # A video takes a while to make sure that it has no more frames than it stated.
                if len(self._group) >= self._batch or count + 1 == stated:
                    self._flush()
                pace.source_waited += time.perf_counter() - given
        except BaseException as error:
            ending = error
        try:
            self._flush()
        except RuntimeError as error:  # the pools are shut down
            ending = error
        self._jobs.put(ending)

    def _add(self, picture: Any, idle: bool) -> None:
        if isinstance(picture, ENCODED_TYPES):
            if not self._encoded:  # the decoders need work while the batches before run
                self._encoded = True
                self._resize(self._batch)
            item = self._decoders.submit(self._stage, picture, False)
        else:  # a generator may reuse its array once the next is asked for
            item = self._stage(picture, idle)
        with self._lock:
            self._group.append(item)

    def _stage(self, picture: Any, idle: bool) -> Any:
        try:
            return self._runtime.stage(picture, idle)
        except YoloTrtError as error:
            return error

    def _flush(self) -> None:
        with self._lock:
            if self._group:
                self._jobs.put(self._runners.submit(self._run, self._group, self._batch))
                self._group = []

    def _run(self, group: list[Any], batch: int) -> list[Result]:
        # Last first, or each picture would wake this thread.
        items = [item.result() if isinstance(item, Future) else item for item in group[::-1]][::-1]
        staged = [item for item in items if not isinstance(item, YoloTrtError)]
        found = iter(
            self._finish(self._runtime.run(staged, self._logit_threshold, batch)) if staged else ()
        )
        return [item if isinstance(item, YoloTrtError) else next(found) for item in items]
