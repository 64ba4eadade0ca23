"""All that differs between TensorRT 8.6, 10, 11 and TensorRT-RTX.

Enum values change between them, so every one is looked up by name.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Collection
from functools import cache
from typing import Any

from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.gpu.machine import install_command, tensorrt_package


@cache
def library() -> Any:
    package = tensorrt_package()
    if package is None:
        raise YoloTrtError(f"TensorRT is not installed; run: {install_command()}")
    trt = importlib.import_module(package)
    if package == "tensorrt" and _release(trt) < (8, 6):
        raise YoloTrtError(f"TensorRT {trt.__version__} is too old; install 8.6 or later")
    return trt


def _release(trt: Any) -> tuple[int, ...]:
    return tuple(map(int, trt.__version__.split(".")[:2]))


def _is_rtx() -> bool:
    return bool(library().__name__ == "tensorrt_rtx")


def _is_weakly_typed() -> bool:
    """8.6 takes precision from builder flags, where later versions obey the graph's types."""
    return not _is_rtx() and _release(library()) < (10,)


def version() -> str:
    return f"{'RTX ' if _is_rtx() else ''}{library().__version__}"


def optimization_level() -> int:
    """8.6 takes many times longer at TensorRT's usual level of 3, for a few percent."""
    level = os.environ.get("YOLOTRT_OPTIMIZATION_LEVEL") or ("2" if _is_weakly_typed() else "3")
    if level not in ("0", "1", "2", "3", "4", "5"):
        raise YoloTrtError(f"YOLOTRT_OPTIMIZATION_LEVEL is {level!r}; set it to 0 to 5")
    return int(level)


def has_timing_cache() -> bool:
    """TensorRT-RTX times nothing while it builds."""
    return not _is_rtx()


def create_network(builder: Any) -> Any:
    flag = "EXPLICIT_BATCH" if _is_weakly_typed() else "STRONGLY_TYPED"
    return builder.create_network(1 << int(getattr(library().NetworkDefinitionCreationFlag, flag)))


def configure(config: Any, network: Any, precision: str, float32: Collection[str]) -> None:
    """Make the engine compute in the graph's types. `float32` names layers that would overflow."""
    trt = library()
    config.builder_optimization_level = optimization_level()
    if hasattr(trt.BuilderFlag, "TF32"):
        config.clear_flag(trt.BuilderFlag.TF32)
    if not _is_weakly_typed():
        return
    config.avg_timing_iterations = 4  # timed once, kernels this short are chosen by noise
    sources = (trt.TacticSource.EDGE_MASK_CONVOLUTIONS, trt.TacticSource.JIT_CONVOLUTIONS)
    config.set_tactic_sources(sum(1 << int(source) for source in sources))
    if precision != "fp32":
        config.set_flag(trt.BuilderFlag.FP16)
    if precision == "int8":
        config.set_flag(trt.BuilderFlag.INT8)
    for layer in map(network.get_layer, range(network.num_layers)):
        if layer.name.partition("/")[0] in float32 and layer.get_output(0).dtype == trt.float32:
            config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
            layer.precision = trt.float32
            layer.set_output_type(0, trt.float32)
