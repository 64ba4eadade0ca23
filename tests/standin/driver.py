"""The CUDA driver calls that we make, over host memory.

A stream does its work only when it is waited for, the latest that CUDA allows, so a missing wait
gives a wrong result.
"""

import ctypes
import math
import threading
from collections import deque
from types import SimpleNamespace

import numpy as np
from cuda.bindings.driver import CUresult

from tests.standin import kernels

TOTAL_MEMORY = 80 << 30
CONTEXT = 7
_NEED_NO_CONTEXT = ("cuInit", "cuDevice", "cuCtx", "cuPointerGetAttribute")


class OutOfMemory(Exception):
    pass


def _address(memory):
    return memory if isinstance(memory, int) else np.frombuffer(memory, np.uint8).ctypes.data


class Driver:
    def __init__(self):
        self.allocations = {}
        self.limit = math.inf
        """Bytes of GPU memory beyond which an allocation fails."""
        self.allocations_left = math.inf
        """Allocations that succeed before all later ones fail."""
        self.peak = 0
        self.multiprocessors = 16
        self.streams = {1: deque()}
        self._captured = {}
        self.lock = threading.RLock()
        self._thread = threading.local()

    @property
    def used(self):
        return sum(array.nbytes for array in list(self.allocations.values()))

    def install(self, monkeypatch):
        for name in dir(self):
            if name.startswith("cu"):
                monkeypatch.setattr(f"cuda.bindings.driver.{name}", self._as_binding(name))

    def _as_binding(self, name):
        def call(*arguments):
            if not self._contexts() and not name.startswith(_NEED_NO_CONTEXT):
                return (CUresult.CUDA_ERROR_INVALID_CONTEXT, None)
            try:
                with self.lock:
                    result = getattr(self, name)(*arguments)
            except OutOfMemory:
                return (CUresult.CUDA_ERROR_OUT_OF_MEMORY, None)
            if isinstance(result, CUresult):
                return (result, None)
            values = result if type(result) is tuple else () if result is None else (result,)
            return (CUresult.CUDA_SUCCESS, *values)

        return call

    def _contexts(self):
        return self._thread.__dict__.setdefault("contexts", [])

    def enqueue(self, stream, work):
        with self.lock:
            self._captured.get(int(stream), self.streams[int(stream)]).append(work)

    def _nothing(self, *_):
        pass

    cuInit = cuDevicePrimaryCtxRelease = cuModuleUnload = cuFuncSetAttribute = _nothing
    cuGraphDestroy = cuGraphExecDestroy = cuEventDestroy = cuStreamDestroy = _nothing

    def cuDeviceGet(self, number):
        return number

    def cuDeviceGetAttribute(self, attribute, device):
        assert attribute.name == "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT"
        return self.multiprocessors

    def cuDevicePrimaryCtxRetain(self, device):
        return CONTEXT

    def cuCtxPushCurrent(self, context):
        self._contexts().append(context)

    def cuCtxPopCurrent(self):
        return self._contexts().pop()

    def cuCtxGetCurrent(self):
        return (self._contexts() or [0])[-1]

    def cuPointerGetAttribute(self, attribute, address):
        return CONTEXT

    def cuMemAlloc(self, size, *_):
        self.allocations_left -= 1
        if self.allocations_left < 0 or self.used + size > self.limit:
            raise OutOfMemory
        memory = np.full(size + 256, 0xFF, np.uint8)  # NaN as floats, so unwritten values show
        address = memory.ctypes.data + -memory.ctypes.data % 256
        self.allocations[address] = memory
        self.peak = max(self.peak, self.used)
        return address

    def cuMemFree(self, address):
        for stream in list(self.streams):  # as the real call waits for the GPU
            self.cuStreamSynchronize(stream)
        del self.allocations[address]

    cuMemHostAlloc, cuMemFreeHost = cuMemAlloc, cuMemFree

    def cuMemGetInfo(self):
        return int(min(self.limit, TOTAL_MEMORY)) - self.used, TOTAL_MEMORY

    def cuMemcpyHtoD(self, target, source, size):
        ctypes.memmove(_address(target), _address(source), size)

    cuMemcpyDtoH = cuMemcpyHtoD

    def cuMemcpyAsync(self, target, source, size, stream):
        self.enqueue(stream, lambda: self.cuMemcpyHtoD(target, source, size))

    cuMemcpyHtoDAsync = cuMemcpyAsync

    def cuMemsetD8Async(self, address, value, size, stream):
        self.enqueue(stream, lambda: ctypes.memset(address, value, size))

    def cuStreamCreate(self, flags):
        self.streams[stream := len(self.streams) + 1] = deque()
        return stream

    def cuStreamSynchronize(self, stream):
        while work := self.streams[int(stream)]:
            work.popleft()()

    def cuEventCreate(self, flags):
        return SimpleNamespace(stream=1)

    def cuEventRecord(self, event, stream):
        event.stream = stream

    def cuEventSynchronize(self, event):
        self.cuStreamSynchronize(event.stream)

    def cuStreamWaitEvent(self, stream, event, flags):
        self.enqueue(stream, lambda other=event.stream: self.cuStreamSynchronize(other))

    def cuStreamBeginCapture(self, stream, mode):
        self._captured[stream] = []

    def cuStreamEndCapture(self, stream):
        graph = self._captured.pop(stream)
        return CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED if None in graph else graph

    def cuCtxSynchronize(self):
        """Only what it does to the captures under way."""
        for graph in self._captured.values():
            graph.append(None)

    def cuGraphInstantiate(self, graph, flags):
        return graph

    def cuGraphLaunch(self, graph, stream):
        self.streams[stream].extend(graph)

    def cuModuleLoadData(self, source):
        return kernels.load(bytes(source))

    def cuModuleGetFunction(self, module, name):
        return list(module.kernel(name.decode()))

    def cuLaunchKernel(self, kernel, x, y, z, across, down, _, shared, stream, pointers, extra):
        launch, count = kernel
        places = (ctypes.c_uint64 * count).from_address(pointers)
        arguments = [ctypes.c_uint64.from_address(place).value for place in places]
        self.enqueue(stream, lambda: launch((x, y, z, across, down), arguments))
