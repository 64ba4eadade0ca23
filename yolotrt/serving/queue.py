"""Passes pictures from the event loop to the pipeline's threads, and results back."""

from __future__ import annotations

import asyncio
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from yolotrt.media import Frame
from yolotrt.pipeline import Outcome, Requests, Thresholds


@dataclass(slots=True)
class _Job:
    frame: Frame
    thresholds: Thresholds
    pixels: int
    answer: asyncio.Future[Outcome]


class DetectionQueue:
    """Lets pictures into the pipeline in their order of arrival, `max_pixels` at a time.

    A small file can decode to a huge picture, so a limit on requests alone would not bound memory.
    """

    def __init__(self, requests: Requests, max_pixels: int) -> None:
        self._requests, self._max_pixels = requests, max_pixels
        self._pixels = self._unanswered = 0
        self._waiting: deque[_Job] = deque()
        self._finished: deque[tuple[_Job, Future[Outcome]]] = deque()
        self._loop_woken = False

    def __len__(self) -> int:
        return self._unanswered

    def detect(self, frame: Frame, thresholds: Thresholds, pixels: int) -> asyncio.Future[Outcome]:
        """Call it in the event loop. The future raises if the runtime fails."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(_Job(frame, thresholds, min(pixels, self._max_pixels), answer))
        self._unanswered += 1
        self._submit()
        return answer

    def _submit(self) -> None:
        while self._waiting and self._pixels + self._waiting[0].pixels <= self._max_pixels:
            job = self._waiting.popleft()
            self._pixels += job.pixels
            result = self._requests.submit(job.frame, job.thresholds)
            result.add_done_callback(partial(self._hand_back, job))

    def _hand_back(self, job: _Job, result: Future[Outcome]) -> None:
        """Runs in a pipeline thread. It wakes the loop once a batch, as each call frees the GIL."""
        self._finished.append((job, result))
        if not self._loop_woken:
            self._loop_woken = True
            job.answer.get_loop().call_soon_threadsafe(self._answer)

    def _answer(self) -> None:
        self._loop_woken = False
        while self._finished:
            job, result = self._finished.popleft()
            self._pixels -= job.pixels
            self._unanswered -= 1
            if job.answer.cancelled():
                continue
            if error := result.exception():
                job.answer.set_exception(error)
            else:
                job.answer.set_result(result.result())
        self._submit()
