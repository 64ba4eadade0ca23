"""Our compiled kernels on a GPU, and the calls that put them on a stream."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import driver

from yolotrt.runtimes.tensorrt.cuda import Context, DeviceMemory, check
from yolotrt.runtimes.tensorrt.kernels import PICK_ROWS, Binding
from yolotrt.runtimes.tensorrt.opening import Launch, Opening

Enqueue = Callable[[], None]


class Kernels:
    def __init__(self, context: Context, machine_code: bytes, opening: Opening) -> None:
        self._context = context
        self._launches = [Launch(*fields) for fields in opening.launches]
        self._module = module = check(driver.cuModuleLoadData(machine_code))
        context.own(lambda: driver.cuModuleUnload(module))
        self._weights = bytes.fromhex(opening.weights)

    def opening(
        self, stream: Any, batch: int, settings: DeviceMemory, output: DeviceMemory, form: Binding
    ) -> Enqueue:
        """From the pictures in `settings` to the engine's input, with memory of its own between."""
        weights = DeviceMemory(self._context, len(self._weights))
        if self._weights:
            check(driver.cuMemcpyHtoDAsync(weights.address, self._weights, weights.size, stream))
        between = [
            DeviceMemory(self._context, 2 * math.prod(form.shape)) for _ in self._launches[1:]
        ]
        calls, source = [], settings
        for launch, target in zip(self._launches, [*between, output], strict=True):
            blank = self._zeros(math.prod(launch.blocks) * batch, stream)
            calls.append(
                self._call(launch, stream, batch, settings, target, source, weights, blank)
            )
            source = target

        def enqueue() -> None:
            for call in calls:
                call()

        return enqueue

    def picking(self, stream: Any, batch: int, settings: DeviceMemory, rows: int) -> Enqueue:
        launch = Launch("pick", (-(-rows // PICK_ROWS), batch), (256, 1))
        return self._call(launch, stream, 1, settings, self._zeros(8, stream))

    def _zeros(self, size: int, stream: Any) -> DeviceMemory:
        memory = DeviceMemory(self._context, size)
        check(driver.cuMemsetD8Async(memory.address, 0, size, stream))
        return memory

    def _call(self, launch: Launch, stream: Any, depth: int, *arguments: DeviceMemory) -> Enqueue:
        kernel = check(driver.cuModuleGetFunction(self._module, launch.kernel.encode()))
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        check(driver.cuFuncSetAttribute(kernel, limit, launch.shared))
        addresses = np.array([memory.address for memory in arguments], np.uint64)
        grid = (*launch.blocks, depth, *launch.threads, 1, launch.shared)
        return partial(_launch, kernel, grid, stream, addresses)


def _launch(kernel: Any, grid: tuple[int, ...], stream: Any, addresses: Any) -> None:
    pointers = addresses.ctypes.data + 8 * np.arange(len(addresses), dtype=np.uint64)
    check(driver.cuLaunchKernel(kernel, *grid, stream, pointers.ctypes.data, 0))
