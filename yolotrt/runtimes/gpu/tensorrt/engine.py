"""A loaded TensorRT engine and its execution contexts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from cuda.bindings import driver

from yolotrt.runtimes import cache
from yolotrt.runtimes.base import RuntimeFailure
from yolotrt.runtimes.gpu.driver import Context, OutOfGpuMemoryError, check
from yolotrt.runtimes.gpu.kernels import Binding
from yolotrt.runtimes.gpu.tensorrt import versions

_DTYPES = {"FLOAT": np.float32, "HALF": np.float16, "INT8": np.int8}
_VECTORS = {"LINEAR": 1, "HWC8": 8, "CHW32": 32}


def _failure(action: str) -> RuntimeFailure:
    """The error for a call that gave None or False, in TensorRT's own words."""
    reason = versions.logger().take_errors()
    text = f"TensorRT {versions.version()} cannot {action}: {reason}"
    if not versions.means_no_memory(reason):
        return RuntimeFailure(text)
    error = OutOfGpuMemoryError()
    error.args = (f"{error} ({text})",)
    return error


class TensorRtEngine:
    def __init__(
        self, context: Context, plan: bytes, layouts: Mapping[str, str], identity: str = ""
    ) -> None:
        """`layouts` are those that the plan was built with. `identity` keys its runtime cache."""
        self._context = context
        self._config: Any = None
        self._compiled: Any = None
        context.own(self._free)
        versions.logger().take_errors()  # they are of earlier calls
        self._runtime = versions.library().Runtime(versions.logger())
        self.engine = self._runtime.deserialize_cuda_engine(plan)
        if self.engine is None:
            raise _failure("load the engine")
        names = map(self.engine.get_tensor_name, range(self.engine.num_io_tensors))
        self.bindings = {name: self._binding(name, layouts) for name in names}
        self._unsaved: cache.Key | None = None
        if versions.has_runtime_cache():
            self._load_runtime_cache({"kind": "rtx", "engine": identity, "bytes": len(plan)})

    def _load_runtime_cache(self, key: cache.Key) -> None:
        """TensorRT-RTX itself rejects what was compiled for another GPU, driver or version."""
        self._config = config = self.engine.create_runtime_config()
        self._compiled = compiled = config.create_runtime_cache()
        if not ((saved := cache.load(key)) and compiled.deserialize(saved["kernels"])):
            self._unsaved = key
        config.set_runtime_cache(compiled)

    def _binding(self, name: str, layouts: Mapping[str, str]) -> Binding:
        batch, channels, height, width = self.engine.get_tensor_shape(name)
        vector = _VECTORS[layouts.get(name, "LINEAR")]
        dtype = np.dtype(_DTYPES[self.engine.get_tensor_dtype(name).name])
        return Binding(
            name, dtype, (batch, channels + -channels % vector, height, width), vector > 1
        )

    def _free(self) -> None:
        self._config = self._compiled = None
        self.engine = None
        self._runtime = None

    def new_execution_context(self) -> Any:
        arguments = [] if self._config is None else [self._config]
        if (execution := self.engine.create_execution_context(*arguments)) is None:
            raise _failure("create an execution context")
        return execution

    def bind(self, addresses: Mapping[str, int], stream: Any) -> Callable[[], None]:
        execution = _Execution(self._context, self, addresses, stream)
        if key := self._unsaved:  # its first run has compiled all of its kernels
            self._unsaved, kernels = None, bytes(self._compiled.serialize())
            cache.store(key, {"kernels": kernels}, "kernels that TensorRT-RTX compiled")
        return execution.enqueue


class _Execution:
    """An execution context, which serves one thread at a time."""

    def __init__(
        self, context: Context, engine: TensorRtEngine, addresses: Mapping[str, int], stream: Any
    ) -> None:
        self._stream = stream
        context.own(self._free)
        self.execution = engine.new_execution_context()
        for name, address in addresses.items():
            self.execution.set_tensor_address(name, address)
        self.enqueue()  # TensorRT finishes setting up on its first run, which cannot be captured
        check(driver.cuStreamSynchronize(stream))

    def _free(self) -> None:
        driver.cuStreamSynchronize(self._stream)
        self.execution = None

    def enqueue(self) -> None:
        if not self.execution.execute_async_v3(int(self._stream)):
            raise _failure("run the engine")
