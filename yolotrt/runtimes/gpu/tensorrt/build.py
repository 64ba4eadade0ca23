"""From a model to an engine: the build with its progress, and the caches."""

from __future__ import annotations

import logging
import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes import cache
from yolotrt.runtimes.base import Parts
from yolotrt.runtimes.gpu.kernels import plan_name
from yolotrt.runtimes.gpu.machine import find_gpus
from yolotrt.runtimes.gpu.tensorrt import versions
from yolotrt.runtimes.gpu.tensorrt.build_process import Job, Result

if TYPE_CHECKING:
    from tqdm import tqdm

GRAPH_VERSION = 3
"""Raise it with every change to what `prepare` gives."""

_WORKER = "from yolotrt.runtimes.gpu.tensorrt.build_process import main; main()"
_REPORT_SECONDS = 20

log = logging.getLogger("yolotrt")


def target(device: int) -> dict[str, str]:
    gpus = find_gpus()
    return {"TensorRT": versions.version(), **({"GPU": str(gpus[device])} if gpus else {})}


def engine_parts(
    model: Model, precision: Precision, device: int, batch: int, *, every_layer: bool = False
) -> Parts:
    """The engine for detection, or one that gives every layer's output; from the cache if there."""
    spec, scales = model.spec, precision.scales
    key = {
        "kind": "engine",
        "cfg": model.cfg_sha256,
        "weights": model.weights_sha256,
        "size": (spec.width, spec.height),
        "darknet": spec.darknet,
        "precision": precision.name,
        "scales": scales and (sorted(scales.ranges.items()), sorted(scales.kept)),
        "batch": batch,
        "every layer": every_layer,
        "graph": GRAPH_VERSION,
        "level": versions.optimization_level(),
        **target(device),
    }
    purpose = "every layer" if every_layer else f"batch {batch}"
    label = f"{spec}, {precision.name}, {purpose}, TensorRT {versions.version()}"

    def make() -> Parts:
        from yolotrt.runtimes.gpu.tensorrt.planning import prepare  # it loads ONNX

        gpu = find_gpus()[device] if find_gpus() else None
        job, parts = prepare(model, precision, batch, gpu, every_layer=every_layer)
        shapes = {"size": key["size"], "batch": batch}
        plan = build_plan(job._replace(device=device), label, len(model.network.layers), shapes)
        return {plan_name(batch): plan, **parts}

    return cache.cached(key, label, make)


def build_plan(job: Job, label: str, layers: int, shapes: cache.Key) -> bytes:
    """Build in a process of its own, reusing and extending the timing cache for these shapes."""
    from tqdm import tqdm

    key = {
        "kind": "timings",
        "level": versions.optimization_level(),
        "precision": job.precision,
        **shapes,
        **target(job.device),
    }
    job = job._replace(timings=(cache.load(key) or {}).get("timings", b""))
    log.info("Building the engine for %s. This happens once, and can take minutes.", label)
    with (
        subprocess.Popen(
            [sys.executable, "-c", _WORKER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        ) as worker,
        tqdm(total=layers, desc="Timing", unit="layer", leave=False, disable=None) as bar,
    ):
        try:
            reply = _converse(worker, job, bar)
        finally:
            worker.kill()
    if not isinstance(reply, Result):
        reason = " ".join(reply.split())
        remedy = "free GPU memory, or lower --batch or --size"
        if not any(word in reason.lower() for word in ("memory", "alloc")):
            remedy = "try another TensorRT version, or --runtime cpu"
        raise YoloTrtError(f"TensorRT could not build {label}: {reason}; {remedy}")
    if reply.timings:
        cache.store(key, {"timings": reply.timings}, f"{job.precision} kernel timings")
    return reply.plan


def _converse(worker: subprocess.Popen[bytes], job: Job, bar: tqdm[Any]) -> Result | str:
    assert worker.stdin and worker.stdout
    reached, reported = 0, time.monotonic()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        pickle.dump(job, worker.stdin)
        worker.stdin.flush()
        while isinstance(reply := pickle.load(worker.stdout), int):
            bar.update(max(reply - reached, 0))
            reached = max(reached, reply)
            if bar.disable and time.monotonic() > reported + _REPORT_SECONDS:
                log.info("Timing kernels for layer %d of %d", reached, bar.total)
                reported = time.monotonic()
        assert isinstance(reply, Result | str)
        return reply
    return f"its builder stopped with status {worker.wait()}, as it does when memory runs out"
