"""Runs sources that have an end: every frame, in order, reading several sources at once."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.media import Frame
from yolotrt.pipeline.batching import Batcher, Job, Outcome, Thresholds
from yolotrt.pipeline.threads import Threads

Feed = Iterable[Frame | YoloTrtError]
"""Frames, with the error of each bad source in its place. One thread reads it."""
Describe = Callable[[Frame, Detections], str]

HELD_BYTES = 512 << 20
"""The frames and results that may wait for the caller: this much of the feed whose turn it is, and
as much of all later ones."""

_RESULT_BYTES, _ROW_BYTES = 1024, 28
"""About what a frame's result takes, and each detection in it."""


@dataclass(slots=True, eq=False)
class _Backlog:
    """What has been read of one feed and not yet been given to the caller."""

    feed: Feed
    items: deque[Job | YoloTrtError] = field(default_factory=deque)
    nbytes: int = 0
    reader: threading.Thread | None = None
    ended: bool = False
    raised: BaseException | None = None


@dataclass(slots=True)
class _Place:
    backlog: _Backlog
    nbytes: int
    done: bool = False


class InOrder:
    """Threads read the feeds ahead, `readers` at once, and results wait for their turn.

    Without `images`, a video's frames give up their pixels, so later videos can run far ahead.
    Their results then reach the caller all at once, and turning so many into text would hold up
    every thread. So `describe` does that meanwhile.
    """

    def __init__(
        self,
        open_batcher: Callable[[Callable[[list[Job]], None]], Batcher],
        thresholds: Thresholds,
        stop: threading.Event,
        readers: int = 1,
        images: bool = True,
        describe: Describe | None = None,
    ) -> None:
        self._open_batcher, self._thresholds, self._stop = open_batcher, thresholds, stop
        self._readers, self._images, self._describe = readers, images, describe
        lock = threading.RLock()
        self._ready, self._room = threading.Condition(lock), threading.Condition(lock)
        self._backlogs: deque[_Backlog] = deque()
        self._nbytes = 0
        self.busy = 0
        """The readers that have a feed, and room for its frames."""

    def will_go_on(self) -> bool:
        """Whether this thread's feed is in no danger of having to wait for its turn."""
        plenty = not self._images and self._nbytes < HELD_BYTES // 2
        return plenty or self._backlogs[0].reader is threading.current_thread()

    def outcomes(self, feeds: Iterable[Feed]) -> Generator[Outcome, None, None]:
        """What a feed raises, and any failure of the runtime, is raised in its place."""
        self._backlogs.extend(map(_Backlog, feeds))
        self._batcher = self._open_batcher(self._finished)
        read = partial(self._read, iter(list(self._backlogs)))
        tasks = [read] * min(self._readers, len(self._backlogs))
        readers = Threads("read", tasks, self._close, may_stall=True)
        try:
            while items := self._take():
                for item in items:
                    yield item.outcome() if isinstance(item, Job) else item
        finally:
            readers.end()

    def _close(self) -> None:
        with self._room:
            self._stop.set()
            self._room.notify_all()
        self._batcher.close()

    def _read(self, unread: Iterator[_Backlog]) -> None:
        for backlog in unread:
            with self._ready:
                backlog.reader, self.busy = threading.current_thread(), self.busy + 1
            try:
                frames = iter(backlog.feed)
                while self._wait_for_room(backlog) and (item := next(frames, None)) is not None:
                    self._add(backlog, item)
            except BaseException as error:
                backlog.raised = error
            with self._ready:
                backlog.feed, backlog.reader, backlog.ended, frames = (), None, True, iter(())
                self.busy -= 1
                self._ready.notify()
            if self._stop.is_set():
                return

    def _has_room(self, backlog: _Backlog) -> bool:
        if self._stop.is_set():
            return True
        first, items = self._backlogs[0], backlog.items
        few = len(items) < self._batcher.capacity
        if backlog is first:
            return few and backlog.nbytes < HELD_BYTES
        return (few or _is_video(items[-1])) and self._nbytes - first.nbytes < HELD_BYTES

    def _wait_for_room(self, backlog: _Backlog) -> bool:
        with self._room:
            if not self._has_room(backlog):
                self.busy -= 1
                self._room.wait_for(lambda: self._has_room(backlog))
                self.busy += 1
        return not self._stop.is_set()

    def _add(self, backlog: _Backlog, item: Frame | YoloTrtError) -> None:
        if not isinstance(item, Frame):
            with self._ready:
                backlog.items.append(item)
                self._ready.notify()
            return
        picture = item.picture
        held = len(picture) if isinstance(picture, bytes) else getattr(picture, "nbytes", 0)
        place = _Place(backlog, 0)
        job = Job(item, self._thresholds, place)
        with self._ready:
            self._charge(place, _RESULT_BYTES + held)
            backlog.items.append(job)
        self._batcher.submit(job)

    def _charge(self, place: _Place, nbytes: int) -> None:
        place.nbytes += nbytes
        place.backlog.nbytes += nbytes
        self._nbytes += nbytes

    def _finished(self, jobs: list[Job]) -> None:
        with self._ready:
            for job in jobs:
                place = job.owner
                if not self._images and _is_video(job):
                    job.frame.picture = None
                    self._charge(place, _RESULT_BYTES - place.nbytes)
                if isinstance(job.result, Detections):
                    if self._describe and place.backlog is not self._backlogs[0]:
                        with suppress(Exception):  # the caller meets it, in the frame's turn
                            job.frame.description = self._describe(job.frame, job.result)
                    self._charge(place, _ROW_BYTES * len(job.result) + len(job.frame.description))
                place.done = True
            self._ready.notify()
            if len(self._backlogs) > 1:
                self._room.notify_all()

    def _take(self) -> list[Job | YoloTrtError]:
        """The next finished items, at most a batch of them, or none at the end."""
        taken: list[Job | YoloTrtError] = []
        with self._ready:
            while self._backlogs and not taken:
                items = self._backlogs[0].items
                while items and len(taken) < self._batcher.batch:
                    if isinstance(item := items[0], Job):
                        if not item.owner.done:
                            break
                        self._charge(item.owner, -item.owner.nbytes)
                    taken.append(items.popleft())
                if not taken and (items or not self._backlogs[0].ended):
                    self._ready.wait()
                    continue
                if not taken and (error := self._backlogs.popleft().raised):
                    raise error
                self._room.notify_all()
        return taken


def _is_video(item: Job | YoloTrtError) -> bool:
    return isinstance(item, Job) and item.frame.fps is not None
