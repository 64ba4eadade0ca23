"""A loaded TensorRT engine and its execution contexts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver

from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.gpu.driver import (
    Context,
    OutOfGpuMemoryError,
    check,
)
from yolotrt.runtimes.gpu.kernels import Binding
from yolotrt.runtimes.gpu.tensorrt import versions

_DTYPES = {"FLOAT": np.float32, "HALF": np.float16, "INT8": np.int8}
_VECTORS = {"LINEAR": 1, "HWC8": 8, "CHW32": 32}


@cache
def _logger() -> Any:
    """TensorRT keeps the first logger for good. Failures are reported by what calls return."""
    trt = versions.library()
    return trt.Logger(trt.Logger.INTERNAL_ERROR)


class TensorRtEngine:
    def __init__(self, context: Context, plan: bytes, layouts: Mapping[str, str]) -> None:
        """`layouts` are those that the plan was built with."""
        self._context = context
        context.own(self._free)
        self._runtime = versions.library().Runtime(_logger())
        self.engine = self._runtime.deserialize_cuda_engine(plan)
        if self.engine is None:
            if driver.cuMemGetInfo()[1] < 2 * len(plan) + (1 << 28):
                raise OutOfGpuMemoryError
            raise YoloTrtError(
                f"TensorRT {versions.version()} cannot load the engine on this GPU; build it again"
                " after `yolotrt cache --clear`"
            )
        names = map(self.engine.get_tensor_name, range(self.engine.num_io_tensors))
        self.bindings = {name: self._binding(name, layouts) for name in names}

    def _binding(self, name: str, layouts: Mapping[str, str]) -> Binding:
        batch, channels, height, width = self.engine.get_tensor_shape(name)
        vector = _VECTORS[layouts.get(name, "LINEAR")]
        dtype = np.dtype(_DTYPES[self.engine.get_tensor_dtype(name).name])
        return Binding(
            name, dtype, (batch, channels + -channels % vector, height, width), vector > 1
        )

    def _free(self) -> None:
        self.engine = None
        self._runtime = None

    def bind(self, addresses: Mapping[str, int], stream: Any) -> Callable[[], None]:
        return _Execution(self._context, self, addresses, stream).enqueue


class _Execution:
    """An execution context, which serves one thread at a time."""

    def __init__(
        self, context: Context, engine: TensorRtEngine, addresses: Mapping[str, int], stream: Any
    ) -> None:
        self._stream = stream
        context.own(self._free)
        self.execution = engine.engine.create_execution_context()
        if self.execution is None:
            raise OutOfGpuMemoryError
        for name, address in addresses.items():
            self.execution.set_tensor_address(name, address)
        self.enqueue()  # TensorRT finishes setting up on its first run, which cannot be captured
        check(driver.cuStreamSynchronize(stream))

    def _free(self) -> None:
        driver.cuStreamSynchronize(self._stream)
        self.execution = None

    def enqueue(self) -> None:
        if not self.execution.execute_async_v3(int(self._stream)):
            raise YoloTrtError("TensorRT could not run the engine; is the GPU out of memory?")
