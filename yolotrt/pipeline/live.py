"""Runs cameras side by side: in turn, in shared batches, dropping frames to stay current."""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import partial

from yolotrt.errors import YoloTrtError
from yolotrt.pipeline.batching import Batcher, Job, Outcome, Queue, Thresholds
from yolotrt.pipeline.ordered import Feed
from yolotrt.pipeline.threads import Threads

log = logging.getLogger("yolotrt")

_STALE = 0.05
"""Seconds of waiting after which a frame gives way to a newer one of its camera."""
_BURST = 3
"""Frames kept for each camera, since a network delivers several at once after a short delay."""
_FIRST_REPORT, _REPORT_EVERY = 10.0, 60.0


class NewestFrames:
    """Serves cameras in turn, and drops a stale frame if its camera has a newer one."""

    def __init__(self) -> None:
        self._waiting: dict[str, deque[Job]] = {}
        self._count = 0
        self.dropped: Counter[str] = Counter()

    def append(self, job: Job) -> None:
        job.queued_at = time.monotonic()
        waiting = self._waiting.setdefault(job.frame.source, deque())
        waiting.append(job)
        self._count += 1
        if len(waiting) > _BURST:
            self._drop(waiting)

    def popleft(self) -> Job:
        camera = next(iter(self._waiting))
        waiting = self._waiting.pop(camera)
        while len(waiting) > 1 and waiting[0].queued_at < time.monotonic() - _STALE:
            self._drop(waiting)
        if len(waiting) > 1:
            self._waiting[camera] = waiting
        self._count -= 1
        return waiting.popleft()

    def _drop(self, waiting: deque[Job]) -> None:
        self.dropped[waiting.popleft().frame.source] += 1
        self._count -= 1

    def __len__(self) -> int:
        return self._count


@dataclass(slots=True)
class _Tally:
    """One camera's results since the last report, and its frames since the start."""

    recent: int = 0
    received: int = 0
    sent: int = 0
    """With those that its source passed over."""


class SideBySide:
    """A thread for each camera, so that none can hold up another."""

    def __init__(
        self,
        open_batcher: Callable[[Callable[[list[Job]], None], Queue], Batcher],
        thresholds: Thresholds,
        stop: threading.Event,
    ) -> None:
        self._open_batcher, self._thresholds, self._stop = open_batcher, thresholds, stop
        # Results are dropped as frames are, so a slow caller also gets the newest.
        self._frames, self._results = NewestFrames(), NewestFrames()
        self._changed = threading.Condition()
        self._errors: deque[BaseException] = deque()
        self._tallies: dict[str, _Tally] = {}
        self._reading = self._finished_count = 0

    def outcomes(self, feeds: Iterable[Feed]) -> Generator[Outcome, None, None]:
        """Until every feed has ended."""
        self._batcher = self._open_batcher(self._finished, self._frames)
        tasks = [partial(self._read, feed) for feed in feeds]
        self._reading = len(tasks)
        self._reported_at = time.monotonic()
        self._report_at = self._reported_at + _FIRST_REPORT
        readers = Threads("live", tasks, self._close, may_stall=True)
        try:
            while (item := self._take()) is not None:
                if isinstance(item, Job):
                    self._tallies[item.frame.source].recent += 1
                    yield item.outcome()
                elif isinstance(item, YoloTrtError):
                    yield item
                else:
                    raise item
        finally:
            self._report()
            readers.end()

    def _close(self) -> None:
        self._stop.set()
        self._batcher.close()

    def _read(self, feed: Feed) -> None:
        try:
            for item in feed:
                if self._stop.is_set():
                    break
                if isinstance(item, YoloTrtError):
                    self._fail(item)
                    continue
                if item.source not in self._tallies:
                    self._tallies[item.source] = _Tally()
                tally = self._tallies[item.source]
                tally.received, tally.sent = tally.received + 1, max(tally.sent, item.index) + 1
                self._batcher.submit(Job(item, self._thresholds))
        except Exception as error:
            self._fail(error)
        with self._changed:
            self._reading -= 1
            self._changed.notify()

    def _fail(self, error: BaseException) -> None:
        with self._changed:
            self._errors.append(error)
            self._changed.notify()

    def _finished(self, jobs: list[Job]) -> None:
        with self._changed:
            for job in jobs:
                self._results.append(job)
            self._finished_count += len(jobs)
            self._changed.notify()

    def _is_over(self) -> bool:
        if self._reading:
            return False
        received = sum(tally.received for tally in self._tallies.values())
        return received == self._finished_count + self._frames.dropped.total()

    def _take(self) -> Job | BaseException | None:
        while True:
            if (now := time.monotonic()) >= self._report_at:
                self._report()
            with self._changed:
                if self._errors:
                    return self._errors.popleft()
                if self._results:
                    return self._results.popleft()
                if self._is_over():
                    return None
                self._changed.wait(self._report_at - now)

    def _report(self) -> None:
        now = time.monotonic()
        for camera, tally in list(self._tallies.items()):
            dropped = self._frames.dropped[camera] + self._results.dropped[camera]
            dropped += tally.sent - tally.received
            rate, tally.recent = tally.recent / max(now - self._reported_at, 1e-3), 0
            log.info(
                "%s: %.1f frames/s; dropped %d of %d frames to stay current",
                *(camera, rate, dropped, tally.sent),
            )
        self._reported_at, self._report_at = now, now + _REPORT_EVERY
