"""Chooses where the network runs. A runtime's libraries load only once it is chosen."""

from __future__ import annotations

import importlib
import logging
from typing import Any

import numpy as np

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision, Scales
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.base import Runtime, Trace
from yolotrt.runtimes.gpu import machine
from yolotrt.runtimes.gpu.requirements import why_not

__all__ = ["GPU_RUNTIMES", "RUNTIMES", "Runtime", "Trace", "choose_runtime", "trace", "why_not"]

_CLASSES = {
    "tensorrt": ("gpu.tensorrt.runtime", "TensorRtRuntime"),
    "cuda": ("gpu.cuda.runtime", "CudaRuntime"),
    "cpu": ("cpu", "CpuRuntime"),
}
RUNTIMES = ("auto", *_CLASSES)
GPU_RUNTIMES = tuple(name for name in _CLASSES if name != "cpu")

log = logging.getLogger("yolotrt")


def choose_runtime(
    name: str,
    device: int = 0,
    model: Model | None = None,
    precision: str | None = None,
    *,
    to_run: bool = True,
) -> type[Runtime]:
    """The class of a runtime that can run here. A named one never falls back.

    Args:
        name: One of `RUNTIMES`. `auto` is the first of TensorRT, `cuda` and the CPU that can run.
        device: The number of a GPU.
        model, precision: What is to run, if that is known. `cuda` does not take everything.
        to_run: If False, TensorRT-RTX will do without a GPU.
    """
    if name not in RUNTIMES:
        raise YoloTrtError(f"unknown runtime {name!r}; choose from {', '.join(RUNTIMES)}")
    if not isinstance(device, int | np.integer) or device < 0:
        raise YoloTrtError(f"device is {device!r}; give the number of a GPU, from 0")
    if name == "auto":
        name = _best_runtime(device, model, precision)
    elif name != "cpu" and (reason := why_not(name, device)):
        offline = name == "tensorrt" and not to_run and not machine.find_gpus()
        if not (offline and machine.tensorrt_package() == "tensorrt_rtx"):
            raise YoloTrtError(reason)
    elif name == "cuda" and (reason := _cuda_refusal(model, precision)):
        raise YoloTrtError(reason)
    module, attribute = _CLASSES[name]
    chosen: type[Runtime] = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return chosen


def _cuda_refusal(model: Model | None, precision: str | None) -> str | None:
    from yolotrt.runtimes.gpu.cuda.planning import refusal

    return refusal(model.network, precision or "fp32") if model else None


def _best_runtime(device: int, model: Model | None, precision: str | None) -> str:
    if not (reason := why_not("tensorrt", device)):
        return "tensorrt"
    if not why_not("cuda", device):
        if not (refusal := _cuda_refusal(model, precision)):
            if machine.tensorrt_package():
                log.warning("Running with --runtime cuda, not TensorRT: %s", reason)
            return "cuda"
        reason = f"{reason}. Also, {refusal}"
    if device:
        raise YoloTrtError(reason)
    if machine.find_gpus():
        log.warning("Running on the CPU: %s", reason)
    return "cpu"


def trace(
    model: Model,
    picture: Any,
    runtime: str = "auto",
    precision: str = "fp32",
    device: int = 0,
    scales: Scales | None = None,
) -> Trace:
    """Every layer's output for a picture, or for a float32 (C, H, W) network input."""
    if getattr(picture, "dtype", None) == np.float32 and picture.shape != model.network.input:
        raise YoloTrtError(
            f"the network input has shape {picture.shape}, not {tuple(model.network.input)}"
        )
    kind = choose_runtime(runtime, device, model, precision)
    return kind.trace(model, Precision(precision, scales), device, picture)
