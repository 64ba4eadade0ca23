"""The CUDA driver: errors, the context, and the resources that live in it."""

from __future__ import annotations

import ctypes
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

import numpy as np
from cuda.bindings import driver

from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.base import closed_error

T = TypeVar("T")


class OutOfGpuMemoryError(YoloTrtError):
    def __init__(self) -> None:
        super().__init__("out of GPU memory; free some, lower --batch or --size, or use fp16")


def check(reply: tuple[Any, ...]) -> Any:
    """The result of a driver call, which gives its status first."""
    status = reply[0]
    if status:
        if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise OutOfGpuMemoryError
        raise YoloTrtError(f"the GPU reported {status.name}; `yolotrt doctor` shows the setup")
    return reply[-1]


class _Thread(threading.local):
    adopted = False


class Context:
    """A GPU's primary context, current only inside `with`, so callers find theirs as they left it.

    It owns all that is made through it, and frees that on `close`, once no thread is inside.
    """

    def __init__(self, device: int) -> None:
        check(driver.cuInit(0))
        self._device = check(driver.cuDeviceGet(device))
        self._handle = check(driver.cuDevicePrimaryCtxRetain(self._device))
        self._owned: list[tuple[int, Callable[[], object]]] = []
        self._inside: list[int] = []
        self._closed = False
        self._thread = _Thread()

    def __enter__(self) -> Context:
        self._inside.append(threading.get_ident())  # first, so that `close` sees us or we see it
        if self._closed:
            self._inside.remove(threading.get_ident())
            raise closed_error()
        if not self._thread.adopted:
            driver.cuCtxPushCurrent(self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        if not self._thread.adopted:
            driver.cuCtxPopCurrent()
        self._inside.remove(threading.get_ident())

    def adopt_thread(self) -> None:
        """Stay current in this thread, one of ours. Each driver call costs a turn at the GIL."""
        with suppress(YoloTrtError), self:
            driver.cuCtxPushCurrent(self._handle)
        self._thread.adopted = True

    def own(self, free: Callable[[], object]) -> None:
        """Call `free` on closing, newest first."""
        self._owned.append((threading.get_ident(), free))

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Free at once what this block made, if it fails."""
        earlier = self._owned[:]
        try:
            yield
        except BaseException:
            for item in self._owned[::-1]:
                if item[0] == threading.get_ident() and item not in earlier:
                    self._owned.remove(item)
                    item[1]()
            raise

    def close(self) -> None:
        if threading.get_ident() in self._inside:  # the garbage collector can call this anywhere
            threading.Thread(target=self.close, daemon=True).start()
            return
        if self._closed:
            return
        self._closed = True
        while self._inside:
            time.sleep(0.001)
        driver.cuCtxPushCurrent(self._handle)
        while self._owned:
            self._owned.pop()[1]()
        driver.cuCtxPopCurrent()
        driver.cuDevicePrimaryCtxRelease(self._device)


def new_stream(context: Context) -> Any:
    stream = check(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
    context.own(lambda: driver.cuStreamDestroy(stream))
    return stream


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
