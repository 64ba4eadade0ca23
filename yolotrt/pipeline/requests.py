"""Runs pictures that arrive one by one from many clients, in shared batches."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future

from yolotrt.media import Frame
from yolotrt.pipeline.batching import Batcher, Job, Outcome, Thresholds


class Requests:
    """For a server, which must itself limit how many requests are under way."""

    def __init__(self, open_batcher: Callable[[Callable[[list[Job]], None]], Batcher]) -> None:
        self._batcher = open_batcher(_answer)
        self.capacity = self._batcher.capacity
        """How many requests under way keep the runtime busy."""

    def submit(self, frame: Frame, thresholds: Thresholds) -> Future[Outcome]:
        """Returns at once for an encoded picture. The future raises if the runtime fails."""
        future: Future[Outcome] = Future()
        future.set_running_or_notify_cancel()
        self._batcher.submit(Job(frame, thresholds, future))
        return future

    def close(self) -> None:
        self._batcher.close()


def _answer(jobs: list[Job]) -> None:
    for job in jobs:
        try:
            job.owner.set_result(job.outcome())
        except Exception as error:
            job.owner.set_exception(error)
