"""From a model to an engine: the graph for it, the build with its progress, and the caches."""

from __future__ import annotations

import json
import logging
import math
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from yolotrt.darknet.layers import INPUT, Convolutional, Head
from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes import cache
from yolotrt.runtimes.base import Parts
from yolotrt.runtimes.tensorrt import versions
from yolotrt.runtimes.tensorrt.builder import Job, Result
from yolotrt.runtimes.tensorrt.front import CAPABILITY, front, front_end
from yolotrt.runtimes.tensorrt.kernels import Closing
from yolotrt.runtimes.tensorrt.machine import Gpu, find_gpus
from yolotrt.runtimes.tensorrt.projection import project
from yolotrt.runtimes.tensorrt.stem import has_stem, stem

if TYPE_CHECKING:
    from tqdm import tqdm

GRAPH_VERSION = 2
"""Raise it with every change to the graphs that engines are built from, or to `DETAILS`."""
DETAILS = "engine.json"
WEIGHTS = "kernels.weights"

_WORKER = "from yolotrt.runtimes.tensorrt.builder import main; main()"
_REPORT_SECONDS = 20

log = logging.getLogger("yolotrt")


def plan_name(batch: int) -> str:
    return f"{batch}.plan"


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
        gpu = find_gpus()[device] if find_gpus() else None
        job, parts = prepare(model, precision, batch, gpu, every_layer=every_layer)
        shapes = {"size": key["size"], "batch": batch}
        plan = build_plan(job._replace(device=device), label, len(model.network.layers), shapes)
        return {plan_name(batch): plan, **parts}

    return cache.cached(key, label, make)


def prepare(
    model: Model, precision: Precision, batch: int, gpu: Gpu | None, *, every_layer: bool = False
) -> tuple[Job, Parts]:
    """What to build, and what the runtime needs to know about the result."""
    from yolotrt.export.formats import choose_formats
    from yolotrt.export.graph import build_graph, tensor_name

    network, parameters = model.network, model.parameters
    peak = max(math.prod(network.shape(index)) for index in range(INPUT, len(network.layers)))
    if peak * batch >= 1 << 31:
        raise YoloTrtError(
            f"a batch of {batch} is too large for TensorRT; the most is {((1 << 31) - 1) // peak}"
        )
    formats = choose_formats(model, precision)
    wide = [
        layer.index
        for layer in network.layers
        if precision.name != "fp32"
        and not (layer.index in formats.half | formats.int8 or isinstance(layer, Head))
    ]
    start, rounded, weights = INPUT, False, b""
    can_fuse = precision.name != "fp32" and gpu and gpu.capability >= CAPABILITY
    end = front_end(network, formats.unfit) if can_fuse and not every_layer else None
    if end:
        start, rounded = end, end in formats.steps
        formats = replace(formats, half={end, *formats.half})
    elif has_stem(network) and not every_layer:
        # A vector of 32 INT8 channels is channel-last only if there are just 32.
        start, rounded = 0, 0 in formats.steps and network.shape(0).channels == 32
    step = formats.steps[start] if rounded else None
    if end:
        opening, weights = front(network, parameters, end, step)
    else:
        opening = stem(network, parameters, start, step)

    closing, layouts = Closing(), {}
    outputs: Sequence[int] = range(len(network.layers))
    if not every_layer:
        if projection := project(network, parameters, start):
            network, outputs = projection.network, projection.outputs
            starts = accumulate(map(len, projection.weights[:-1]), initial=len(weights))
            closing = Closing(projection.activation, list(starts))
            weights += b"".join(projection.weights)
        else:  # a head only passes its input on, so take that as the convolution leaves it
            outputs = [
                head.index
                - (
                    head.index > start + 1
                    and isinstance(network.layers[head.index - 1], Convolutional)
                )
                for head in network.heads
            ]
        layouts = {tensor_name(index): "HWC8" for index in outputs if index in formats.half}
        if rounded or (start in formats.half and network.shape(start).channels % 8 == 0):
            layouts[tensor_name(start)] = "CHW32" if rounded else "HWC8"
    graph = build_graph(
        network, parameters, formats, outputs, batch=batch, start=start, rounded=rounded
    )
    job = Job(
        graph.SerializeToString(),
        precision.name if formats.int8 or precision.name == "fp32" else "fp16",
        layouts=tuple(layouts.items()),
        float32=frozenset(map(tensor_name, wide)),
    )
    details = {
        "input": tensor_name(start),
        "outputs": list(map(tensor_name, outputs)),
        "layouts": layouts,
        "opening": opening,
        "closing": closing,
        "peak": peak,
    }
    return job, {DETAILS: json.dumps(details).encode(), WEIGHTS: weights}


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
