"""Memory on the GPU and pinned on the host, and pools that reuse it."""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from cuda.bindings import driver

from yolotrt.runtimes.gpu.driver import Context, check

T = TypeVar("T")


class DeviceMemory:
    """Grows on demand, losing its contents."""

    def __init__(self, context: Context, size: int = 0) -> None:
        self.address = self.size = 0
        context.own(self._free)
        self.reserve(size)

    def reserve(self, size: int) -> None:
        if size > self.size:
            size = max(size, self.size * 3 // 2)
            self._free()
            self.address, self.size = self._allocate(size), size

    def clear(self, stream: Any) -> None:
        check(driver.cuMemsetD8Async(self.address, 0, self.size, stream))

    def _allocate(self, size: int) -> int:
        return int(check(driver.cuMemAlloc(size)))

    def _release(self) -> None:
        driver.cuMemFree(self.address)

    def _free(self) -> None:
        if self.address:
            self._release()
        self.address = self.size = 0


class HostMemory(DeviceMemory):
    """Pinned, and at the same address for kernels."""

    def _allocate(self, size: int) -> int:
        address = int(check(driver.cuMemHostAlloc(size, driver.CU_MEMHOSTALLOC_DEVICEMAP)))
        self.bytes = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))
        return address

    def _release(self) -> None:
        driver.cuMemFreeHost(self.address)


class Pool(Generic[T]):
    """Lends things to one thread at a time, and makes another whenever all are out."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._idle: deque[T] = deque()
        self.give = self._idle.append

    def take(self) -> T:
        try:
            return self._idle.pop()
        except IndexError:
            pass
        return self._make()


def constant_memory(context: Context, data: bytes, stream: Any) -> DeviceMemory:
    """A copy of `data` on the GPU, complete when this returns."""
    memory = DeviceMemory(context, len(data))
    if data:
        check(driver.cuMemcpyHtoDAsync(memory.address, data, len(data), stream))
        check(driver.cuStreamSynchronize(stream))
    return memory
