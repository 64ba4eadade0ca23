"""Passes pictures from the event loop to the pipeline's threads, and results back."""

from __future__ import annotations

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from yolotrt.media import Frame
from yolotrt.pipeline import Job, Outcome, Requests, Thresholds


@dataclass(slots=True)
class _Request:
    job: Job
    pixels: int
    answer: asyncio.Future[Outcome]


class DetectionQueue:
    """Lets pictures into the pipeline in their order of arrival, `max_pixels` at a time.

    A small file can decode to a huge picture, so a limit on requests alone would not bound memory.
    """

    def __init__(self, requests: Requests, max_pixels: int) -> None:
        self._requests, self._max_pixels = requests, max_pixels
        self._pixels = self._unanswered = 0
        self._waiting: deque[_Request] = deque()
        self._finished: deque[_Request] = deque()
        self._loop_woken = False

    def __len__(self) -> int:
        return self._unanswered

    def detect(self, frame: Frame, thresholds: Thresholds, pixels: int) -> asyncio.Future[Outcome]:
        """Call it in the event loop. The future raises if the runtime fails."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(
            _Request(Job(frame, thresholds), min(pixels, self._max_pixels), answer)
        )
        self._unanswered += 1
        self._submit()
        return answer

    def _submit(self) -> None:
        while self._waiting and self._pixels + self._waiting[0].pixels <= self._max_pixels:
            request = self._waiting.popleft()
            self._pixels += request.pixels
            self._requests.submit(request.job, partial(self._hand_back, request))

    def _hand_back(self, request: _Request, _: Job) -> None:
        """Runs in a pipeline thread. It wakes the loop once a batch, as each call frees the GIL."""
        self._finished.append(request)
        if not self._loop_woken:
            self._loop_woken = True
            with suppress(RuntimeError):  # the loop has closed
                request.answer.get_loop().call_soon_threadsafe(self._answer)

    def _answer(self) -> None:
        self._loop_woken = False
        while self._finished:
            request = self._finished.popleft()
            self._pixels -= request.pixels
            self._unanswered -= 1
            if request.answer.cancelled():
                continue
            try:
                request.answer.set_result(request.job.outcome())
            except Exception as error:
                request.answer.set_exception(error)
        self._submit()
