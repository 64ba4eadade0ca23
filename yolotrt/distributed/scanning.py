"""Spreads files over Ray actors, and gives their results in order: `detect --ray`."""

from __future__ import annotations

import logging
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from heapq import heappop, heappush
from typing import Any

from yolotrt.detector import Detector, Results
from yolotrt.distributed.cluster import RAY, last_line, plan_actors, portable
from yolotrt.errors import YoloTrtError, require
from yolotrt.media import Source, find_sources
from yolotrt.media.progress import with_progress
from yolotrt.media.source import OnError, reraise
from yolotrt.pipeline import Outcome, expected_frames

log = logging.getLogger("yolotrt")

_PICTURES_A_TASK = 256
_TASKS_AN_ACTOR = 2
"""One runs while the next is on its way."""
_TASKS_AHEAD = 8
"""For each actor. It bounds the results that wait behind a slow task."""
_MAX_LOSSES = 5
_LOADING = -1


def scan(
    sources: Any, *, on_error: OnError = reraise, progress: bool = False, **options: Any
) -> Results:
    """What `Detector(**options).scan(sources)` gives for files, but without videos' pixels."""
    files = find_sources(sources, on_error)
    check_sources(files)
    results = _scan(files, portable(options), on_error)
    return with_progress(results, expected_frames(files)) if progress else results


def check_sources(sources: Sequence[Source]) -> None:
    for source in sources:
        if not source.is_file:
            raise YoloTrtError(
                f"{source.name}: is not a file, and Ray's workers read files; give pictures,"
                " videos, folders, globs or list files"
            )


class _Scanner:
    """The actor behind `scan`."""

    def load(self, options: dict[str, Any]) -> None:
        self._detector = Detector(**options)

    def scan(self, sources: list[Source]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for outcome in self._detector.scan(sources, on_error=outcomes.append, images=False):
            outcomes.append(outcome)  # one by one, so that errors stay in their places
        return outcomes


class _Scheduler:
    """Runs tasks on actors, and gives a lost task to another actor.

    Ray's own retries wait for the same actor to restart, which never happens if its host is gone
    and the others are full.
    """

    def __init__(self, options: dict[str, Any], needs: dict[str, int], actors: int) -> None:
        self._ray, self._options, self._size = require("ray", RAY), options, actors
        self._actor_class = self._ray.remote(max_restarts=0, **needs)(_Scanner)
        self._room: dict[Any, int] = {}
        """How many more tasks each living actor may be given."""
        self._calls: dict[Any, tuple[Any, int]] = {}
        """The actor and the task's number, or `_LOADING`, for each call under way."""
        self._waiting: list[int] = []
        self._finished: dict[int, list[Outcome]] = {}
        self._losses: Counter[int] = Counter()

    def outcomes(self, tasks: list[list[Source]]) -> Iterator[Outcome]:
        """In order. A task counts only once it has arrived whole, so nothing is repeated."""
        self._waiting = list(range(len(tasks)))
        for _ in range(self._size):
            self._start_actor()
        for due in range(len(tasks)):
            while due not in self._finished:
                self._assign(tasks, due + _TASKS_AHEAD * self._size)
                self._collect(tasks)
            yield from self._finished.pop(due)

    def close(self) -> None:
        if self._ray.is_initialized():  # otherwise any call would start a new cluster
            for actor in self._room:
                self._ray.kill(actor)

    def _start_actor(self) -> None:
        actor = self._actor_class.remote()
        self._room[actor] = 0
        self._calls[actor.load.remote(self._options)] = actor, _LOADING

    def _assign(self, tasks: list[list[Source]], before: int) -> None:
        while self._waiting and self._waiting[0] < before and any(self._room.values()):
            actor, number = max(self._room, key=self._room.__getitem__), heappop(self._waiting)
            self._room[actor] -= 1
            self._calls[actor.scan.remote(tasks[number])] = actor, number

    def _collect(self, tasks: list[list[Source]]) -> None:
        (call,), _ = self._ray.wait(list(self._calls))
        actor, number = self._calls.pop(call)
        try:
            result = self._ray.get(call)
        except self._ray.exceptions.RayTaskError as error:
            raise YoloTrtError(f"a Ray worker failed: {last_line(error.cause)}") from error
        except self._ray.exceptions.RayError as error:
            self._losses[number] += 1
            if self._losses[number] >= _MAX_LOSSES:
                work = "the model" if number == _LOADING else f"{tasks[number][0].name} onwards"
                raise YoloTrtError(
                    f"Ray's workers died {_MAX_LOSSES} times on {work}: {last_line(error)}"
                ) from error
            if number != _LOADING:
                heappush(self._waiting, number)
            if self._room.pop(actor, None) is not None:
                log.warning("A Ray worker was lost; its files go to the others")
                self._ray.kill(actor)
                self._start_actor()  # it waits until a host has room for it
            return
        del self._losses[number]
        if number != _LOADING:
            self._finished[number] = result
        if actor in self._room:
            self._room[actor] += _TASKS_AN_ACTOR if number == _LOADING else 1


def _scan(sources: list[Source], options: dict[str, Any], on_error: OnError) -> Results:
    if not sources:
        return
    actors, needs = plan_actors(options, most=len(sources))
    with closing(_Scheduler(options, needs, actors)) as scheduler:
        for outcome in scheduler.outcomes(list(_tasks(sources, actors))):
            if isinstance(outcome, YoloTrtError):
                on_error(outcome)
            else:
                yield outcome


def _tasks(sources: list[Source], actors: int) -> Iterator[list[Source]]:
    """Runs of pictures, short enough to keep every actor busy. A video ends its run."""
    length = min(_PICTURES_A_TASK, math.ceil(len(sources) / (4 * actors)))
    task = []
    for source in sources:
        task.append(replace(source, target=os.path.abspath(source.target)))
        if len(task) == length or source.kind == "video":
            yield task
            task = []
    if task:
        yield task
