"""The TensorRT runtime."""

from __future__ import annotations

from contextlib import closing
from typing import Any

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision
from yolotrt.runtimes.base import Trace
from yolotrt.runtimes.gpu.driver import Context
from yolotrt.runtimes.gpu.runtime import GpuRuntime
from yolotrt.runtimes.gpu.tensorrt import build
from yolotrt.runtimes.gpu.tensorrt.engine import TensorRtEngine


class TensorRtRuntime(GpuRuntime):
    name = "tensorrt"
    target = staticmethod(build.target)
    compile = staticmethod(build.engine_parts)

    def load_engine(self, context: Context, plan: bytes, details: Any) -> TensorRtEngine:
        return TensorRtEngine(context, plan, details["layouts"], details.get("identity", ""))

    @staticmethod
    def trace(model: Model, precision: Precision, device: int, picture: Any) -> Trace:
        parts = build.engine_parts(model, precision, device, 1, every_layer=True)
        with closing(TensorRtRuntime(model.spec, parts, device, None)) as runtime:
            return runtime.read_layers(picture)
