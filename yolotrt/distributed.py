"""Detection on a Ray cluster, with one actor for each GPU or CPU slot."""

from __future__ import annotations

import importlib
import logging
import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from heapq import heappop, heappush
from typing import Any
from unittest.mock import patch

from yolotrt.darknet.model import DEFAULT_MODEL
from yolotrt.detector import Detector, Results
from yolotrt.errors import YoloTrtError
from yolotrt.media import Source, find_sources
from yolotrt.media.progress import with_progress
from yolotrt.media.source import OnError, reraise
from yolotrt.pipeline import Outcome, expected_frames

log = logging.getLogger("yolotrt")

_COLUMNS = ("bytes", "image", "path", "item")
_PICTURES_A_TASK = 256
_TASKS_AN_ACTOR = 2
"""One runs while the next is on its way."""
_TASKS_AHEAD = 8
"""For each actor. It bounds the results that wait behind a slow task."""
_MAX_LOSSES = 5
_LOADING = -1

# Ray Data reads this throughout a run, and with statistics on it polls for a Prometheus server.
_NO_STATISTICS = {"RAY_USAGE_STATS_ENABLED": "0"}
# Even with its statistics off, Ray asks the cloud providers' metadata addresses over plain HTTP.
# With a proxy that has no host, those requests fail before they connect.
_NO_METADATA = {"http_proxy": "none://", "no_proxy": ""}
# On Linux too, this variable keeps Ray on loopback.
_LOCAL_CLUSTER = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", **_NO_METADATA}


class BatchDetector:
    """For `Dataset.map_batches`: adds `width`, `height`, `detections` and `error` to each row.

    `column` holds paths, encoded bytes, or RGB arrays as `ray.data.read_images` gives them. It is
    the first of `bytes`, `image`, `path` and `item` unless named. `options` are `Detector`'s.
    """

    def __init__(
        self, model: Any = DEFAULT_MODEL, *, column: str | None = None, **options: Any
    ) -> None:
        self._columns = (column,) if column else _COLUMNS
        self._detector = Detector(model, **options)

    def __call__(self, batch: Mapping[str, Any]) -> Any:
        arrow = _imported("pyarrow")
        if (column := next((name for name in self._columns if name in batch), None)) is None:
            raise YoloTrtError(
                f"the data set has the columns {', '.join(batch)} but not"
                f" {' or '.join(self._columns)}; name the pictures' column with column="
            )
        pictures = [
            picture[:, :, 2::-1] if getattr(picture, "ndim", 0) == 3 else picture
            for picture in batch[column]
        ]
        rows = [
            {"error": str(found), "detections": []}
            if isinstance(found, YoloTrtError)
            else {"width": found.width, "height": found.height, "detections": found.to_dicts()}
            for found in self._detector.stream(pictures, errors="yield")
        ]
        added = arrow.Table.from_pylist(rows, _schema(arrow))
        # Pixels are left behind, since they would dwarf the results.
        kept = {
            name: values
            for name, values in batch.items()
            if name != column or isinstance(pictures[0], str)
        }
        table = _imported("ray.data.block").BlockAccessor.batch_to_arrow_block(kept)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        return arrow.table(columns | dict(zip(added.column_names, added.columns, strict=True)))


def detect_dataset(
    dataset: Any, model: Any = DEFAULT_MODEL, *, column: str | None = None, **options: Any
) -> Any:
    """A Ray data set with `BatchDetector`'s columns, computed on all of the cluster."""
    options = _portable({"model": model, **options})
    actors, needs = _pool(options, spare_cpus=1)
    return dataset.map_batches(
        BatchDetector,
        fn_constructor_kwargs={"column": column, **options},
        batch_size=64,
        compute=_imported("ray.data").ActorPoolStrategy(size=actors),
        **needs,
    )


def scan(
    sources: Any, *, on_error: OnError = reraise, progress: bool = False, **options: Any
) -> Results:
    """What `Detector(**options).scan(sources)` gives for files, but without videos' pixels."""
    files = find_sources(sources, on_error)
    check_sources(files)
    results = _scan(files, _portable(options), on_error)
    return with_progress(results, expected_frames(files)) if progress else results


def check_sources(sources: Sequence[Source]) -> None:
    for source in sources:
        if not source.is_file:
            raise YoloTrtError(
                f"{source.name}: is not a file, and Ray's workers read files; give pictures,"
                " videos, folders, globs or list files"
            )


@contextmanager
def connected(address: str = "local") -> Iterator[None]:
    """Join a cluster, or for `local` start one that only this machine can reach."""
    ray, _ = _imported("ray"), _imported("ray.data")
    data_log = logging.getLogger("ray.data")
    with patch.dict(os.environ, _NO_STATISTICS), ExitStack() as ending:
        ending.callback(data_log.setLevel, data_log.level)
        # Ray would print its notices, such as a host's death, among the results.
        ending.enter_context(patch("ray._private.worker.print_to_stdstream", _log, create=True))
        _start(ray, address)
        ending.callback(ray.shutdown)
        data_log.setLevel(logging.CRITICAL)
        yield


def _log(notice: Mapping[str, Any], **_: Any) -> None:
    for message in notice["lines"]:
        log.warning("Ray: %s", message.partition("\n")[0])


def _start(ray: Any, address: str) -> None:
    local = address == "local"
    settings = {"include_dashboard": False} if local else {}
    with patch.dict(os.environ, _LOCAL_CLUSTER if local else {}), ExitStack() as stack:
        os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
        if local:  # Ray read the variable for this when it was imported
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        try:
            ray.init(address, logging_level="ERROR", log_to_driver=False, **settings)
        except (OSError, ValueError, RuntimeError) as error:
            raise YoloTrtError(
                f"Ray cannot start or join the cluster at {address}: {_last_line(error)}"
            ) from error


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
        self._ray, self._options, self._size = _imported("ray"), options, actors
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
            raise YoloTrtError(f"a Ray worker failed: {_last_line(error.cause)}") from error
        except self._ray.exceptions.RayError as error:
            self._losses[number] += 1
            if self._losses[number] >= _MAX_LOSSES:
                work = "the model" if number == _LOADING else f"{tasks[number][0].name} onwards"
                raise YoloTrtError(
                    f"Ray's workers died {_MAX_LOSSES} times on {work}: {_last_line(error)}"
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
    actors, needs = _pool(options, most=len(sources))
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


def _pool(
    options: dict[str, Any], most: float = math.inf, spare_cpus: int = 0
) -> tuple[int, dict[str, int]]:
    """How many actors to start and what each needs, once a worker has loaded the model."""
    ray = _imported("ray")
    if not ray.is_initialized():
        raise YoloTrtError("Ray is not running; call ray.init() first")
    cluster = ray.cluster_resources()
    if cluster.get("GPU") and options.get("runtime") != "cpu":
        needs, slots = {"num_gpus": 1, "num_cpus": 0}, cluster["GPU"]
    else:
        needs, slots = {"num_cpus": 1}, cluster.get("CPU", 0) - spare_cpus
    try:
        # This also downloads the weights and builds the engine once, not in every actor.
        description = ray.get(ray.remote(max_calls=1, **needs)(_describe).remote(options))
    except ray.exceptions.RayError as error:
        raise YoloTrtError(
            f"a Ray worker cannot load the model: {_last_line(error)}; install the same yolotrt on"
            " every node"
        ) from error
    if isinstance(description, YoloTrtError):
        raise description
    actors = int(max(1, min(slots, most)))
    log.info("%s, in %d Ray actor%s", description, actors, "s" * (actors > 1))
    return actors, needs


def _describe(options: dict[str, Any]) -> str | YoloTrtError:
    try:
        with Detector(**options) as detector:
            return detector.description
    except YoloTrtError as error:
        return error


def _portable(options: dict[str, Any]) -> dict[str, Any]:
    """The options with absolute paths, since workers have working directories of their own."""

    def absolute(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [absolute(item) for item in value]
        is_path = isinstance(value, (str, os.PathLike)) and os.path.exists(value)
        return os.path.abspath(value) if is_path else value

    paths = ("model", "weights", "names", "calibration")
    return {key: absolute(value) if key in paths else value for key, value in options.items()}


def _schema(arrow: Any) -> Any:
    detection = {
        "class_id": arrow.int64(),
        "class_name": arrow.string(),
        "confidence": arrow.float32(),
        "xyxy": arrow.list_(arrow.float32()),
    }
    return arrow.schema(
        {
            "width": arrow.int64(),
            "height": arrow.int64(),
            "detections": arrow.list_(arrow.struct(detection)),
            "error": arrow.string(),
        }
    )


def _imported(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise YoloTrtError(f"{_last_line(error)}; run: pip install 'ray[data]'") from error


def _last_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1]
