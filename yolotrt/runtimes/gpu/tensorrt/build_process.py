"""What runs in the child process that builds an engine."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

from yolotrt.errors import YoloTrtError
from yolotrt.runtimes import cache
from yolotrt.runtimes.gpu import machine
from yolotrt.runtimes.gpu.tensorrt import versions

_TIMING = re.compile(r"Timing Runner: [^/]*?layer(\d+)/")
_REPORT_SECONDS = 20

log = logging.getLogger("yolotrt")


class Job(NamedTuple):
    graph: bytes
    precision: str
    device: int = 0
    layouts: tuple[tuple[str, str], ...] = ()
    """The inputs and outputs that are not plain NCHW, with the name of their `TensorFormat`."""
    float32: frozenset[str] = frozenset()
    timings: bytes = b""


class Result(NamedTuple):
    plan: bytes
    timings: bytes


def build_with_progress(job: Job, layers: int, shapes: cache.Key) -> bytes:
    """The plan. This reuses and extends the timing cache for these shapes."""
    from tqdm import tqdm

    key = {
        "kind": "timings",
        "level": versions.optimization_level(),
        "precision": job.precision,
        **shapes,
        **versions.platform(job.device),
    }
    job = job._replace(timings=(cache.load(key) or {}).get("timings", b""))
    context: Any = nullcontext()  # TensorRT-RTX builds without a GPU
    if machine.find_gpus():
        from yolotrt.runtimes.gpu.driver import Context

        context = Context(job.device)
    reported = time.monotonic()
    with context, tqdm(total=layers, desc="Timing", unit="layer", leave=False, disable=None) as bar:

        def reached(layer: int) -> None:
            nonlocal reported
            bar.update(max(layer - bar.n, 0))
            if bar.disable and time.monotonic() > reported + _REPORT_SECONDS:
                log.info("Timing kernels for layer %d of %d", layer, layers)
                reported = time.monotonic()

        plan, timings = build(job, reached)
    if timings:
        cache.store(key, {"timings": timings}, f"{job.precision} kernel timings")
    return plan


def build(job: Job, reached: Callable[[int], None]) -> Result:
    """`reached` is called with the number of each layer whose kernels TensorRT is timing."""

    def follow(message: str) -> None:
        if timing := _TIMING.search(message):
            reached(int(timing[1]))

    trt, logger = versions.library(), versions.logger()
    logger.listener = follow
    builder = trt.Builder(logger)
    network = versions.create_network(builder)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(job.graph):
        raise YoloTrtError(f"parsing failed: {parser.get_error(0)}")
    layouts = dict(job.layouts)
    for tensor in (network.get_input(0), *map(network.get_output, range(network.num_outputs))):
        tensor.allowed_formats = 1 << int(
            getattr(trt.TensorFormat, layouts.get(tensor.name, "LINEAR"))
        )
    config = builder.create_builder_config()
    versions.configure(config, network, job.precision, job.float32)
    timings = None
    if versions.has_timing_cache():
        timings = config.create_timing_cache(job.timings)
        config.set_timing_cache(timings, ignore_mismatch=False)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise YoloTrtError(f"the builder failed: {logger.take_errors()}")
    return Result(bytes(plan), b"" if timings is None else bytes(timings.serialize()))
