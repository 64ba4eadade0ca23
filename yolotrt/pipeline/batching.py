"""Gathers frames from any threads into batches, and runs them."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, cast

from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.media import Frame
from yolotrt.pipeline.threads import Threads, Workers
from yolotrt.runtimes.base import Runtime, RuntimeFailure, Staged
from yolotrt.vision.pictures import ENCODED_TYPES, read_picture
from yolotrt.vision.postprocess import Postprocessor
from yolotrt.vision.video_picture import VideoPicture

STAGED_BYTES = 512 << 20
"""No further picture is decoded or uploaded while those waiting for the network take this much."""

_DECODERS = min(os.cpu_count() or 1, 32)
_QUIET, _LONGEST_WAIT = 0.004, 0.04
"""A batch that is not full runs after this many seconds with no new frame, or since its first."""

Outcome = tuple[Frame, Detections] | YoloTrtError


class Thresholds(NamedTuple):
    conf: float
    iou: float


@dataclass(slots=True, eq=False)
class Job:
    """A frame on its way through the pipeline."""

    frame: Frame
    thresholds: Thresholds
    owner: Any = None
    """For the use of whoever submits the job."""
    staged: Staged | None = None
    queued_at: float = 0.0
    result: Detections | BaseException | None = None

    def outcome(self) -> Outcome:
        """The detections or the error of a bad picture. A failure of the runtime is raised."""
        if isinstance(self.result, Detections):
            return self.frame, self.result
        if _is_bad_input(self.result):
            return cast(YoloTrtError, self.result)
        raise cast(BaseException, self.result)


def _is_bad_input(result: object) -> bool:
    return isinstance(result, YoloTrtError) and not isinstance(result, RuntimeFailure)


class Queue(Protocol):
    """Decides which frames run next. A `deque` takes them as they came."""

    def append(self, job: Job, /) -> None: ...
    def popleft(self) -> Job: ...
    def __len__(self) -> int: ...


@dataclass(slots=True, eq=False)
class _Batch:
    size: int
    jobs: list[Job] = field(default_factory=list)
    done: bool = False


class Batcher:
    """Runs jobs in threads of its own, and passes each batch of them to `finished`, in turn.

    Every frame goes through the engine for `batch`, however few are waiting, so that timing cannot
    change a result. With `by_load`, frames run one at a time until a quarter of a batch is waiting.
    """

    def __init__(
        self,
        runtime: Runtime,
        postprocess: Postprocessor,
        batch: int,
        finished: Callable[[list[Job]], None],
        queue: Queue | None = None,
        *,
        by_load: bool = False,
        video: bool = False,
    ) -> None:
        self._runtime, self._postprocess, self._finished = runtime, postprocess, finished
        self.batch, self._by_load = runtime.prepare(batch), by_load
        if video:
            runtime.prepare_for_video(self.batch)
        self._depth = runtime.depth(self.batch)
        self.capacity = max((self._depth + 4) * self.batch, 2 * _DECODERS)
        """How many frames under way keep the decoders and the runtime busy."""
        self._queue: Queue = deque() if queue is None else queue
        lock = threading.RLock()  # the garbage collector may call `close` in any thread
        self._work, self._room = threading.Condition(lock), threading.Condition(lock)
        self._staged_count = self._staged_bytes = self._runs = 0
        self._first_at = self._last_at = 0.0
        self._closed = False
        self._under_way: deque[_Batch] = deque()
        self._delivering = threading.Lock()
        self._decoders = Workers("decode", _DECODERS, runtime.adopt_thread, self._admit, self.close)
        # One thread more starts the next batch while another postprocesses. Else two batches that
        # end together leave the GPU idle, start together, and go on doing so.
        Threads("run", [self._serve] * (self._depth + 1), self.close, may_stall=False)

    def submit(self, job: Job) -> None:
        """An array is copied before this returns."""
        picture = job.frame.picture
        if job.frame.live:  # it may yet be dropped, so it is staged only when its turn comes
            self._enqueue(job)
        elif isinstance(picture, VideoPicture) and picture.is_on_gpu:
            self._admit(job)
        elif isinstance(picture, (*ENCODED_TYPES, VideoPicture)):
            self._decoders.submit(job)
        else:
            self._admit(job)

    def close(self) -> None:
        """Abandon the jobs that have not begun to run."""
        with self._work:
            self._closed = True
            self._work.notify_all()
            self._room.notify_all()
        self._decoders.close()

    def _has_room(self) -> bool:
        full = self._staged_count >= self.capacity or self._staged_bytes >= STAGED_BYTES
        return self._closed or not full

    def _admit(self, job: Job) -> None:
        if not self._has_room():
            with self._room:
                self._room.wait_for(self._has_room)
        if self._closed:
            return
        self._stage(job)
        if job.staged is None:
            self._finished([job])
        else:
            self._enqueue(job)

    def _stage(self, job: Job) -> None:
        picture: Any = job.frame.picture
        try:
            if isinstance(picture, ENCODED_TYPES):
                grey = self._runtime.spec.channels == 1
                picture = read_picture(picture, grey=grey, name=job.frame.source)
            job.staged = self._runtime.stage(picture)
        except Exception as error:
            job.result = error.with_traceback(None) if _is_bad_input(error) else error

    def _enqueue(self, job: Job) -> None:
        with self._work:
            job.queued_at = self._last_at = time.monotonic()
            if not self._queue:
                self._first_at = job.queued_at
            self._queue.append(job)
            if job.staged is not None:
                self._staged_count += 1
                self._staged_bytes += job.staged.nbytes
            # Waking a thread costs a turn at the GIL, so it is done only if it may have work.
            waiting = len(self._queue)
            if waiting >= self.batch or (waiting == 1 and not self._runs):
                self._work.notify()

    def _next_size(self) -> int:
        """The engine to run now, or 0. A partial batch would only wait behind a running one."""
        waiting, now = len(self._queue), time.monotonic()
        if waiting >= self.batch:
            return self.batch if self._runs < self._depth else 0
        if not waiting or self._runs:
            return 0
        if self._by_load:
            return self.batch if 4 * waiting >= self.batch else 1
        due = now >= min(self._last_at + _QUIET, self._first_at + _LONGEST_WAIT)
        return self.batch if due else 0

    def _take(self) -> _Batch | None:
        with self._work:
            while not self._closed:
                if size := self._next_size():
                    batch = _Batch(size)
                    while self._queue and len(batch.jobs) < size:
                        batch.jobs.append(self._queue.popleft())
                    self._runs += 1
                    self._under_way.append(batch)
                    return batch
                filling = self._queue and not self._runs
                self._work.wait(_QUIET if filling else None)
        return None

    def _serve(self) -> None:
        self._runtime.adopt_thread()
        while batch := self._take():
            self._run(batch)
            with self._delivering:
                batch.done = True
                while self._under_way and self._under_way[0].done:
                    self._finished(self._under_way.popleft().jobs)

    def _run(self, batch: _Batch) -> None:
        admitted = [job.staged.nbytes for job in batch.jobs if job.staged is not None]
        groups: dict[Thresholds, list[Job]] = {}
        for job in batch.jobs:
            if job.staged is None:
                self._stage(job)
            if job.staged is not None:
                groups.setdefault(job.thresholds, []).append(job)
        outputs = []
        for (conf, _), jobs in groups.items():
            size = 1 if self._by_load and len(jobs) == 1 else batch.size
            staged: list[Any] = [job.staged for job in jobs]
            threshold = self._postprocess.logit_threshold(conf)
            outputs.append(_attempt(self._runtime.run, staged, threshold, size))
            del staged
        for job in batch.jobs:
            job.staged = None
        with self._work:
            self._runs -= 1
            self._staged_count -= len(admitted)
            self._staged_bytes -= sum(admitted)
            self._room.notify_all()
            if self._queue:
                self._work.notify()
        for (thresholds, jobs), output in zip(groups.items(), outputs, strict=True):
            if not isinstance(output, Exception):
                output = _attempt(self._postprocess, output, *thresholds)
            for at, job in enumerate(jobs):
                job.result = output if isinstance(output, Exception) else output[at]


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """The result or the error, which no single picture is to blame for."""
    try:
        return function(*arguments)
    except Exception as error:
        return RuntimeFailure(str(error)) if _is_bad_input(error) else error
