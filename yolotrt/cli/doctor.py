"""`doctor`: what this machine has, and what to install."""

from __future__ import annotations

import platform
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

import cv2
import numpy as np

from yolotrt import __version__
from yolotrt.darknet.catalog import BUILT_IN, find_weights
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes import cache
from yolotrt.runtimes.gpu import compiler, machine
from yolotrt.runtimes.gpu.tensorrt import versions


def add_arguments(parser: ArgumentParser) -> None:
    """It has no options."""


def _report(what: str, find: Callable[[], str]) -> bool:
    try:
        found, fine = find(), True
    except (YoloTrtError, ImportError, OSError) as error:
        found, fine = str(error), False
    print(f"{what + ':':14}{found}")
    return fine


def _libraries() -> str:
    import onnx
    import onnxruntime

    modules = {"NumPy": np, "OpenCV": cv2, "ONNX": onnx, "ONNX Runtime": onnxruntime}
    return ", ".join(f"{name} {module.__version__}" for name, module in modules.items())


def run(args: Namespace) -> int:
    """Fails if detection would, or if a GPU is there and would go unused."""
    driver, gpus, reason = machine.driver_version(), machine.find_gpus(), machine.why_no_tensorrt()
    _report("yolotrt", lambda: f"{__version__} on Python {platform.python_version()}")
    fine = _report("Libraries", _libraries)
    _report("Driver", lambda: "supports CUDA {}.{}".format(*driver) if driver else "none")
    for number, gpu in enumerate(gpus):
        print(f"{f'GPU {number}:':14}{gpu}, {gpu.memory / 2**30:.0f} GiB")
    if gpus:
        fine &= _report("TensorRT", versions.version) & _report("NVRTC", compiler.compiler_version)
        fine &= not reason
    else:
        _report("GPU", lambda: "none")
        _report("TensorRT", lambda: versions.version() if machine.tensorrt_package() else "none")
    fine &= _report("Cache", lambda: cache.summary(cache.entries()))
    _report("Weights", lambda: ", ".join(filter(find_weights, BUILT_IN)) or "none yet")
    runtime = (f"cpu, because {reason}" if gpus else "cpu") if reason else "tensorrt"
    _report("Runtime", lambda: runtime)
    return 0 if fine else 1
