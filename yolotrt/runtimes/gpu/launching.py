"""Our compiled kernels on a GPU, and the calls that put them on a stream."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from yolotrt.darknet.spec import Spec
from yolotrt.runtimes.gpu.driver import Context, check, new_stream
from yolotrt.runtimes.gpu.kernels import screening_blocks
from yolotrt.runtimes.gpu.memory import DeviceMemory, constant_memory
from yolotrt.runtimes.gpu.preprocessing import Launch, Preprocessing

GATHERING_BLOCKS = 1024


class Kernels:
    def __init__(self, context: Context, machine_code: bytes, weights: bytes) -> None:
        self.context = context
        self.module = module = check(driver.cuModuleLoadData(machine_code))
        context.own(lambda: driver.cuModuleUnload(module))
        self.weights = constant_memory(context, weights, new_stream(context))


class Call:
    """A kernel with its grid and stream. Its arguments are of 64 bits each."""

    def __init__(
        self, kernels: Kernels, launch: Launch, depth: int, stream: Any, arguments: Sequence[int]
    ) -> None:
        kernel = check(driver.cuModuleGetFunction(kernels.module, launch.kernel.encode()))
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        check(driver.cuFuncSetAttribute(kernel, limit, launch.shared))
        self._arguments = np.array(arguments, np.uint64)
        self._pointers = self._arguments.ctypes.data + 8 * np.arange(
            len(arguments), dtype=np.uint64
        )
        grid = (*launch.blocks, depth, *launch.threads, 1, launch.shared)
        self._launch = (kernel, *grid, stream, self._pointers.ctypes.data, 0)

    def __call__(self) -> None:
        check(driver.cuLaunchKernel(*self._launch))


class Calls:
    """Launches for one stream, with the memory that they pass on. All read the same `settings`."""

    def __init__(self, kernels: Kernels, stream: Any, batch: int, settings: DeviceMemory) -> None:
        self._kernels, self._stream, self._batch, self._settings = kernels, stream, batch, settings
        self._calls: list[Call] = []

    def preprocessing(self, preprocessing: Preprocessing, output: int) -> Calls:
        """From the pictures to the engine's input."""
        launches = [Launch(*fields) for fields in preprocessing.launches]
        between = [self._zeros(launch.size * self._batch) for launch in launches[:-1]]
        source = output  # the first reads the pictures instead
        for launch, target in zip(launches, [*between, output], strict=True):
            blank = self._zeros(math.prod(launch.blocks) * self._batch)
            self._add(launch, self._batch, target, source, blank)
            source = target
        return self

    def postprocessing(self, spec: Spec) -> Calls:
        """From the engine's outputs to the rows that pass."""
        passed = self._zeros(8 + 4 * self._batch * spec.rows)
        blocks = sum(screening_blocks(spec, self._batch))
        self._add(Launch("screen", (blocks, self._batch), (256, 1)), 1, passed)
        self._add(Launch("gather", (GATHERING_BLOCKS, 1), (256, 1)), 1, passed)
        return self

    def enqueue(self) -> None:
        for call in self._calls:
            call()

    def _zeros(self, size: int) -> int:
        memory = DeviceMemory(self._kernels.context, size)
        memory.clear(self._stream)
        return memory.address

    def _add(self, launch: Launch, depth: int, *addresses: int) -> None:
        values = [self._settings.address, self._kernels.weights.address, *addresses]
        self._calls.append(Call(self._kernels, launch, depth, self._stream, values))
