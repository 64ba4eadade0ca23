"""The CUDA driver: errors, the context, streams and graphs."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from cuda.bindings import driver

from yolotrt.runtimes.base import RuntimeFailure, closed_error

_CAPTURE_RETRIES, _CAPTURE_PAUSE = 100, 0.01


class OutOfGpuMemoryError(RuntimeFailure):
    def __init__(self) -> None:
        super().__init__("out of GPU memory; free some, lower --batch or --size, or use fp16")


def check(reply: tuple[Any, ...]) -> Any:
    """The result of a driver call, which gives its status first."""
    status = reply[0]
    if status:
        if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise OutOfGpuMemoryError
        raise RuntimeFailure(f"the GPU reported {status.name}; `yolotrt doctor` shows the setup")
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
        with suppress(RuntimeFailure), self:
            driver.cuCtxPushCurrent(self._handle)
        self._thread.adopted = True

    def own(self, free: Callable[[], object]) -> None:
        """Call `free` on postprocessing, newest first."""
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


def capture(context: Context, stream: Any, work: Callable[[], None]) -> Any:
    """What `work` enqueues on the stream, as a CUDA graph that is ready to launch.

    A capture fails if another thread waits for the whole context meanwhile, as a video decoder does
    when it opens or closes. So `work` may be called again.
    """
    for _ in range(_CAPTURE_RETRIES):
        with suppress(RuntimeFailure):
            return _capture(context, stream, work)
        time.sleep(_CAPTURE_PAUSE)
    return _capture(context, stream, work)


def _capture(context: Context, stream: Any, work: Callable[[], None]) -> Any:
    mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    check(driver.cuStreamBeginCapture(stream, mode))
    try:
        work()
    finally:
        ended = driver.cuStreamEndCapture(stream)
    graph = check(ended)
    try:
        executable = check(driver.cuGraphInstantiate(graph, 0))
    finally:
        driver.cuGraphDestroy(graph)
    context.own(lambda: driver.cuGraphExecDestroy(executable))
    return executable


@cache
def primary_context(device: int) -> Context:
    """One that is never closed, for decoded frames, which may outlive their detector."""
    return Context(device)
