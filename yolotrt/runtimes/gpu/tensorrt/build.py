"""From a model to an engine that has passed its self-check, by way of the cache."""

from __future__ import annotations

import json
import logging
import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes import cache
from yolotrt.runtimes.base import Parts, RuntimeFailure
from yolotrt.runtimes.child import call_in_child
from yolotrt.runtimes.gpu import machine
from yolotrt.runtimes.gpu.kernels import DETAILS, plan_name
from yolotrt.runtimes.gpu.selfcheck import REFERENCE, reference_part
from yolotrt.runtimes.gpu.tensorrt import versions
from yolotrt.runtimes.gpu.tensorrt.build_process import Job, build_with_progress

if TYPE_CHECKING:
    from yolotrt.export.graph import Formats

FUSED_SWITCH = "YOLOTRT_FUSED_KERNELS"

_SOURCES = (
    "darknet/*.py",
    "darknet/layers/*.py",
    "export/*.py",
    "runtimes/gpu/*.cu",
    "runtimes/gpu/kernels.py",
    "runtimes/gpu/preprocessing.py",
    "runtimes/gpu/stem.py",
    "runtimes/gpu/tensorrt/*.*",
)
"""The code that decides what is in an engine, and the kernels that must fit it."""

log = logging.getLogger("yolotrt")


def target(device: int) -> dict[str, str]:
    return {**versions.platform(device), "yolotrt code": cache.source_digest(*_SOURCES)}


def uses_fused_kernels() -> bool:
    value = os.environ.get(FUSED_SWITCH) or "1"
    if value not in ("0", "1"):
        raise YoloTrtError(f"{FUSED_SWITCH} is {value!r}; set it to 0 or 1")
    return value == "1"


def engine_parts(
    model: Model, precision: Precision, device: int, batch: int, *, every_layer: bool = False
) -> Parts:
    """The engine for detection, or one that gives every layer's output; from the cache if there."""
    spec, scales, fused = model.spec, precision.scales, uses_fused_kernels() and not every_layer
    key = {
        "kind": "engine",
        **cache.model_key(model),
        "precision": precision.name,
        "scales": scales and (sorted(scales.ranges.items()), sorted(scales.kept)),
        "batch": batch,
        "every layer": every_layer,
        "fused": fused,
        "level": versions.optimization_level(),
        **target(device),
    }
    purpose = "every layer" if every_layer else f"batch {batch}{'' if fused else ', plain'}"
    label = f"{spec}, {precision.name}, {purpose}, TensorRT {versions.version()}"

    def attempt(fused: bool) -> Parts:
        from yolotrt.export.formats import choose_formats  # these load ONNX
        from yolotrt.runtimes.gpu.tensorrt import planning

        gpu = machine.find_gpus()[device] if machine.find_gpus() else None
        job, parts = planning.prepare(
            model, precision, batch, gpu, fused=fused, every_layer=every_layer
        )
        job = job._replace(device=device)
        if every_layer:  # it is not checked, since it serves to find where an engine goes wrong
            plan = build_plan(job, label, len(model.network.layers), _shapes(model, batch))
            return {plan_name(batch): plan, **parts}
        formats = choose_formats(model, model.parameters, precision)
        log.info("Building the engine for %s. This happens once, and can take minutes.", label)
        try:
            return call_in_child(_build_and_check, job, parts, model, formats, batch)
        except YoloTrtError as error:
            reason = " ".join(str(error).split())
            if not fused or versions.means_no_memory(reason):  # a shortage may pass
                raise _failure(label, reason) from error
        log.warning("Building a plain engine, without yolotrt's fused kernels: %s", reason)
        return attempt(False)

    return cache.cached(key, label, lambda: attempt(fused))


def build_plan(job: Job, label: str, layers: int, shapes: cache.Key) -> bytes:
    """Build any graph, unchecked. `shapes` choose the timing cache."""
    log.info("Building the engine for %s. This happens once, and can take minutes.", label)
    try:
        return call_in_child(build_with_progress, job, layers, shapes)
    except YoloTrtError as error:
        raise _failure(label, " ".join(str(error).split())) from error


def _build_and_check(job: Job, parts: Parts, model: Model, formats: Formats, batch: int) -> Parts:
    """Runs in the child, where a kernel that faults cannot spoil the application's CUDA context."""
    started = time.perf_counter()
    reference = ThreadPoolExecutor(1).submit(reference_part, model, formats)
    plan = build_with_progress(job, len(model.network.layers), _shapes(model, batch))
    built = time.perf_counter()
    details = json.dumps({**json.loads(parts[DETAILS]), "identity": secrets.token_hex(8)})
    parts = {**parts, plan_name(batch): plan, DETAILS: details.encode()}
    parts[REFERENCE] = reference.result()
    if not machine.find_gpus():
        log.info("With no GPU here, the engine will be checked when it is first loaded")
        return parts
    from yolotrt.runtimes.gpu.tensorrt.runtime import TensorRtRuntime

    TensorRtRuntime(model.spec, parts, job.device, None).close()
    seconds = built - started, time.perf_counter() - built
    log.info("Built in %.1f s; compiling the kernels, loading and checking took %.1f s", *seconds)
    return parts


def _shapes(model: Model, batch: int) -> cache.Key:
    return {"size": (model.spec.width, model.spec.height), "batch": batch}


def _failure(label: str, reason: str) -> YoloTrtError:
    remedy = "try another TensorRT version, or --runtime cpu"
    if versions.means_no_memory(reason):
        remedy = "free GPU memory, or lower --batch or --size"
    return RuntimeFailure(f"TensorRT could not build {label}: {reason}; {remedy}")
