"""Runs pictures that arrive one by one from many clients, in shared batches."""

from __future__ import annotations

from collections.abc import Callable

from yolotrt.pipeline.batching import Batcher, Job


class Requests:
    """For a server, which must itself limit how many requests are under way."""

    def __init__(self, open_batcher: Callable[[Callable[[list[Job]], None]], Batcher]) -> None:
        self._batcher = open_batcher(_answer)

    def submit(self, job: Job, done: Callable[[Job], object]) -> None:
        """Returns at once for an encoded picture. Another thread calls `done`."""
        job.owner = done
        self._batcher.submit(job)

    def close(self) -> None:
        self._batcher.close()


def _answer(jobs: list[Job]) -> None:
    for job in jobs:
        done, job.owner = job.owner, None
        done(job)
