"""Letterbox, engine and picking as one CUDA graph."""

from __future__ import annotations

import struct
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np
from cuda.bindings import driver

from yolotrt.darknet.spec import Spec
from yolotrt.runtimes.gpu import kernels
from yolotrt.runtimes.gpu.driver import (
    Context,
    DeviceMemory,
    HostMemory,
    OutOfGpuMemoryError,
    Pool,
    check,
)
from yolotrt.runtimes.gpu.launching import Calls, Kernels
from yolotrt.runtimes.gpu.machine import Gpu
from yolotrt.runtimes.gpu.preprocessing import Opening
from yolotrt.runtimes.gpu.tensorrt.engine import Engine, Execution
from yolotrt.runtimes.gpu.upload import Fetched, Slot
from yolotrt.vision.postprocess import Candidates

_FIRST_CAPACITY = 256
"""Candidates a picture that there is room for at first."""


class Program(Engine):
    """An engine with the kernels that go around it."""

    def __init__(
        self, context: Context, gpu: Gpu, spec: Spec, plan: bytes, fields: Any, weights: bytes
    ) -> None:
        super().__init__(context, plan, fields["layouts"])
        self.spec = spec
        self.input = self.bindings[fields["input"]]
        self.outputs = [self.bindings[name] for name in fields["outputs"]]
        self.heads = self.outputs
        if len(self.outputs) > len(spec.heads):  # it gives every layer
            self.heads = [self.outputs[head.layer] for head in spec.heads]
        opening, closing = Opening(*fields["opening"]), kernels.Closing(*fields["closing"])
        source = kernels.source(spec, opening, closing, self.input, self.heads)
        self.kernels = Kernels(context, kernels.machine_code(source, gpu.capability), weights)
        self.opening = opening


class Lane(Execution):
    """All that one run needs. Several lanes of a program can be under way at once."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        context, self._spec = program.context, program.spec
        self._batch = program.input.shape[0]
        self.slot, self.pinned = Slot(context), Fetched(program.kernels, self.stream)
        self._heads = [self.memory[head.name].address for head in program.heads]
        self._record = 1 + self._spec.row_length
        self._picks = HostMemory(context)
        self._capacity = 0
        self._settings = DeviceMemory(context, 24 + 8 * (len(self._heads) + self._batch))
        self._current: object = None
        common = (program.kernels, self.stream, self._batch, self._settings)
        self._opening = Calls(*common).opening(program.opening, self.memory[program.input.name])
        self._closing = Calls(*common).closing(self._spec)
        # A long run is awaited asleep, which leaves its core to the threads that decode.
        flags = driver.CUevent_flags
        done = check(
            driver.cuEventCreate(flags.CU_EVENT_BLOCKING_SYNC | flags.CU_EVENT_DISABLE_TIMING)
        )
        context.own(lambda: driver.cuEventDestroy(done))
        self._done = done
        self._graph = self.capture(self._enqueue_all)

    def _enqueue_all(self) -> None:
        self._opening.enqueue()
        self.enqueue()
        self._closing.enqueue()

    def _make_room(self, candidates: int) -> None:
        self._capacity = 0  # as it is, should there be no memory for more
        self._picks.reserve(4 * (1 + candidates * self._record))
        self._capacity = candidates
        self._count = self._picks.bytes[:4].view(np.uint32)
        words = self._picks.bytes[4:][: 4 * candidates * self._record].reshape(candidates, -1)
        self._numbers, self._values = words.view(np.uint32)[:, 0], words.view(np.float32)[:, 1:]

    def run(
        self, pictures: list[int], sizes: Sequence[tuple[int, int]], logit_threshold: float
    ) -> Candidates:
        """`pictures` are the addresses of uploaded ones."""
        if not self._capacity:
            self._make_room(_FIRST_CAPACITY * self._batch)
        while True:
            settings = (
                logit_threshold,
                len(pictures),
                self._capacity,
                self._picks.address,
                *pictures,
            )
            if settings != self._current:
                addresses = (self._picks.address, *self._heads, *pictures)
                data = struct.pack(f"<fiq{len(addresses)}Q", *settings[:3], *addresses)
                self._current = None
                check(
                    driver.cuMemcpyHtoDAsync(self._settings.address, data, len(data), self.stream)
                )
                self._current = settings
            check(driver.cuGraphLaunch(self._graph, self.stream))
            if self._batch > 1:
                check(driver.cuEventRecord(self._done, self.stream))
                check(driver.cuEventSynchronize(self._done))
            else:
                self.wait()
            count = int(self._count[0])
            if count <= self._capacity:
                return Candidates(
                    sizes, self._numbers[:count].astype(np.intp), self._values[:count].copy()
                )
            self._make_room(min(2 * count, self._batch * self._spec.rows))


class Lanes(Pool[Lane]):
    """At most `limit` lanes of one program, made as threads need them and memory allows."""

    def __init__(self, program: Program, limit: int) -> None:
        super().__init__(self._make_lane)
        self.program, self._limit, self._making = program, limit, threading.Lock()
        self._turns: SimpleQueue[None] = SimpleQueue()  # a semaphore, at a tenth of the cost
        for _ in range(limit):
            self._turns.put(None)
        self.give(self._make_lane())

    def _make_lane(self) -> Lane:
        with self._making, self.program.context.all_or_nothing():
            return Lane(self.program)

    def busy(self) -> int:
        return self._limit - self._turns.qsize()

    def use(self, work: Callable[[Lane], Candidates]) -> Candidates:
        self._turns.get()
        try:
            with self.program.context:
                lane = self._next()
                try:
                    return work(lane)
                finally:
                    self.give(lane)
        finally:
            self._turns.put(None)

    def _next(self) -> Lane:
        while True:
            try:
                return self.take()
            except OutOfGpuMemoryError:  # give this turn up for good, and wait for another's lane
                self._limit -= 1
                self._turns.get()
