"""Chooses where the network runs. A runtime's libraries load only once it is chosen."""

from __future__ import annotations

import importlib
import logging
from functools import partial
from typing import Any

import numpy as np

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision, Scales
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.base import Runtime, Trace
from yolotrt.runtimes.gpu.machine import find_gpus, tensorrt_package, why_no_tensorrt

__all__ = ["RUNTIMES", "Runtime", "Trace", "choose_runtime", "trace", "why_no_tensorrt"]

_CLASSES = {"tensorrt": ("gpu.tensorrt.runtime", "TensorRtRuntime"), "cpu": ("cpu", "CpuRuntime")}
RUNTIMES = ("auto", *_CLASSES)

log = logging.getLogger("yolotrt")


def choose_runtime(name: str, device: int = 0, *, to_run: bool = True) -> type[Runtime]:
    """`auto` is TensorRT where that can run. A named runtime never falls back.

    If it is not `to_run` here, TensorRT-RTX will do without a GPU.
    """
    if name not in RUNTIMES:
        raise YoloTrtError(f"unknown runtime {name!r}; choose from {', '.join(RUNTIMES)}")
    if not isinstance(device, int | np.integer) or device < 0:
        raise YoloTrtError(f"device is {device!r}; give the number of a GPU, from 0")
    offline = not to_run and name == "tensorrt" and tensorrt_package() == "tensorrt_rtx"
    if name != "cpu" and not (offline and not find_gpus()) and (reason := why_no_tensorrt(device)):
        if name == "tensorrt" or device:
            raise YoloTrtError(reason)
        if find_gpus():
            log.warning("Running on the CPU: %s", reason)
        name = "cpu"
    module, attribute = _CLASSES["tensorrt" if name == "auto" else name]
    chosen: type[Runtime] = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return chosen


def open_runtime(kind: type[Runtime], model: Model, precision: Precision, device: int) -> Runtime:
    compiler = partial(kind.compile, model, precision, device)
    return kind(model.spec, compiler(1), device, compiler)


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
    kind = choose_runtime(runtime, device)
    return kind.trace(model, Precision(precision, scales), device, picture)
