"""All that differs between TensorRT 8.6, 10, 11 and TensorRT-RTX.

Enum values change between them, so every one is looked up by name.
"""

from __future__ import annotations

import importlib
import os
import re
from collections import deque
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.gpu import machine

_NO_MEMORY = re.compile(
    r"out ?of ?(gpu )?memory|insufficient memory|memory runs out|MemoryError|bad_alloc", re.I
)


@cache
def library() -> Any:
    return importlib.import_module(machine.tensorrt_package() or "tensorrt")


def _is_rtx() -> bool:
    return bool(library().__name__ == "tensorrt_rtx")


def _is_weakly_typed() -> bool:
    """8.6 takes precision from builder flags, where later versions obey the graph's types."""
    return not _is_rtx() and machine.release(library().__version__) < (10,)


def version() -> str:
    return f"{'RTX ' if _is_rtx() else ''}{library().__version__}"


def platform(device: int) -> dict[str, str]:
    """What a plan and a timing cache are tied to."""
    gpus = machine.find_gpus()
    return {"TensorRT": version(), **({"GPU": str(gpus[device])} if gpus else {})}


@cache
def logger() -> Any:
    """The one logger, as TensorRT keeps its first for good. It holds the errors' text."""
    trt = library()
    errors: deque[str] = deque(maxlen=3)

    class Logger(trt.ILogger):  # type: ignore[misc, name-defined]
        listener: Callable[[str], None] | None = None

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.ERROR):
                errors.append(" ".join(message.split()))
            elif self.listener:
                self.listener(message)

        def take_errors(self) -> str:
            text = "; ".join(errors)
            errors.clear()
            return text or "it gave no reason"

    return Logger()


def means_no_memory(text: str) -> bool:
    """Whether an error of TensorRT's, CUDA's or ours tells of a shortage of memory."""
    return bool(_NO_MEMORY.search(text))


def optimization_level() -> int:
    """8.6 takes many times longer at TensorRT's usual level of 3, for a few percent."""
    level = os.environ.get("YOLOTRT_OPTIMIZATION_LEVEL") or ("2" if _is_weakly_typed() else "3")
    if level not in ("0", "1", "2", "3", "4", "5"):
        raise YoloTrtError(f"YOLOTRT_OPTIMIZATION_LEVEL is {level!r}; set it to 0 to 5")
    return int(level)


def has_timing_cache() -> bool:
    """TensorRT-RTX times nothing while it builds."""
    return not _is_rtx()


def has_runtime_cache() -> bool:
    """TensorRT-RTX compiles an engine's kernels when it is loaded."""
    return _is_rtx()


def _choose_rtx_gpus(config: Any) -> None:
    """This machine's GPU, or else every one that it knows. Its default leaves Turing out."""
    known = library().ComputeCapability.__members__
    names = ["CURRENT"] if machine.find_gpus() else [n for n in known if n.startswith("SM")]
    config.num_compute_capabilities = len(names)
    for index, name in enumerate(names):
        config.set_compute_capability(known[name], index)


def create_network(builder: Any) -> Any:
    flag = "EXPLICIT_BATCH" if _is_weakly_typed() else "STRONGLY_TYPED"
    return builder.create_network(1 << int(getattr(library().NetworkDefinitionCreationFlag, flag)))


def configure(config: Any, network: Any, precision: str, float32: Collection[str]) -> None:
    """Make the engine compute in the graph's types. `float32` names layers that would overflow."""
    trt = library()
    config.builder_optimization_level = optimization_level()
    if hasattr(trt.BuilderFlag, "TF32"):
        config.clear_flag(trt.BuilderFlag.TF32)
    if _is_rtx():
        _choose_rtx_gpus(config)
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
