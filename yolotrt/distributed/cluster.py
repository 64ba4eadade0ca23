"""Starts or joins a Ray cluster, and works out which actors fit on it."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError, require
from yolotrt.text import counted

log = logging.getLogger("yolotrt")

RAY = "'ray[data]'"
"""What to install."""

# Ray Data reads this throughout a run, and with statistics on it polls for a Prometheus server.
_NO_STATISTICS = {"RAY_USAGE_STATS_ENABLED": "0"}
# Even with its statistics off, Ray asks the cloud providers' metadata addresses over plain HTTP.
# With a proxy that has no host, those requests fail before they connect.
_NO_METADATA = {"http_proxy": "none://", "no_proxy": ""}
# On Linux too, this variable keeps Ray on loopback.
_LOCAL_CLUSTER = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", **_NO_METADATA}


@contextmanager
def connected(address: str = "local") -> Iterator[None]:
    """Join a cluster, or for `local` start one that only this machine can reach."""
    ray = require("ray", RAY)
    require("ray.data", RAY)  # it sets its log's level when it is imported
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
                f"Ray cannot start or join the cluster at {address}: {last_line(error)}"
            ) from error


def plan_actors(
    options: dict[str, Any], most: float = math.inf, spare_cpus: int = 0
) -> tuple[int, dict[str, int]]:
    """How many actors to start and what each needs, once a worker has loaded the model."""
    ray = require("ray", RAY)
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
            f"a Ray worker cannot load the model: {last_line(error)}; install the same yolotrt on"
            " every node"
        ) from error
    if isinstance(description, YoloTrtError):
        raise description
    actors = int(max(1, min(slots, most)))
    log.info("%s, in %s", description, counted(actors, "Ray actor"))
    return actors, needs


def _describe(options: dict[str, Any]) -> str | YoloTrtError:
    try:
        with Detector(**options) as detector:
            return detector.description
    except YoloTrtError as error:
        return error


def portable(options: dict[str, Any]) -> dict[str, Any]:
    """The options with absolute paths, since workers have working directories of their own."""

    def absolute(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [absolute(item) for item in value]
        is_path = isinstance(value, (str, os.PathLike)) and os.path.exists(value)
        # A built-in model's name stays one, even beside a folder of that name.
        return os.path.abspath(value) if is_path and value not in BUILT_IN else value

    paths = ("model", "weights", "names", "calibration")
    return {key: absolute(value) if key in paths else value for key, value in options.items()}


def last_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1]
