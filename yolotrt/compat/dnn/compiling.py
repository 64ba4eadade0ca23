"""Chooses the runtime and precision that OpenCV's settings stand for, and compiles for one size."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from yolotrt.darknet.model import load_model
from yolotrt.darknet.variants import OPENCV
from yolotrt.detector import Detector
from yolotrt.runtimes import Runtime, choose_runtime
from yolotrt.vision.postprocess import Postprocessor

_BACKENDS = "DEFAULT HALIDE INFERENCE_ENGINE OPENCV VKCOM CUDA WEBNN TIMVX CANN"
_TARGETS = "CPU OPENCL OPENCL_FP16 MYRIAD VULKAN FPGA CUDA CUDA_FP16 HDDL NPU CPU_FP16"
CONSTANTS = {
    f"DNN_{group}_{name}": number
    for group, names in (("BACKEND", _BACKENDS), ("TARGET", _TARGETS))
    for number, name in enumerate(names.split())
}
"""Those of OpenCV 4, of which 5 has dropped some."""

_CPU_TARGETS = CONSTANTS["DNN_TARGET_CPU"], CONSTANTS["DNN_TARGET_CPU_FP16"]
_HALF_TARGETS = CONSTANTS["DNN_TARGET_CUDA_FP16"], CONSTANTS["DNN_TARGET_OPENCL_FP16"]


class Settings(NamedTuple):
    target: int | None = None
    winograd: bool | None = None
    """None leaves the choice to the number of cores."""


class Compiled(NamedTuple):
    runtime: Runtime
    postprocess: Postprocessor
    detector: Detector | None = None
    """The runtime's owner, which closes it once nothing refers to it."""


def compile_net(
    cfg: Path, weights: Path, options: dict[str, Any], size: tuple[int, int], settings: Settings
) -> Compiled:
    """`options` are the caller's arguments of `Detector`, and they outrank the settings."""
    model = load_model(cfg, weights, size=size, darknet=OPENCV.name)
    asked = options.get("runtime", "cpu" if settings.target in _CPU_TARGETS else "auto")
    runtime = choose_runtime(asked, options.get("device", 0), model, options.get("precision")).name
    # As in OpenCV, a target of half precision falls back to fp32.
    half = settings.target in _HALF_TARGETS and runtime == "tensorrt"
    chosen = {"precision": "fp16" if half else "fp32", **options, "runtime": runtime}
    if chosen == {"precision": "fp32", "runtime": "cpu"}:
        from yolotrt.compat.dnn.winograd import few_cores, winograd_runtime

        wanted = few_cores() if settings.winograd is None else settings.winograd
        if wanted and (faster := winograd_runtime(model)):
            return Compiled(faster, Postprocessor(model.spec))
    detector = Detector(model, **chosen)
    return Compiled(detector.pipeline.runtime, detector.pipeline.postprocess, detector)
