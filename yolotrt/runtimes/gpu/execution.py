"""Preprocessing, the engine and postprocessing, run as one CUDA graph."""

from __future__ import annotations

import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
from cuda.bindings import driver

from yolotrt.darknet.spec import Spec
from yolotrt.runtimes.gpu import kernels
from yolotrt.runtimes.gpu.compiler import machine_code
from yolotrt.runtimes.gpu.driver import Context, OutOfGpuMemoryError, capture, check, new_stream
from yolotrt.runtimes.gpu.engine import Engine
from yolotrt.runtimes.gpu.launching import Calls, Kernels
from yolotrt.runtimes.gpu.machine import Gpu
from yolotrt.runtimes.gpu.memory import DeviceMemory, HostMemory, Pool
from yolotrt.runtimes.gpu.preprocessing import Preprocessing
from yolotrt.runtimes.gpu.upload import PICTURE, GpuPicture
from yolotrt.vision.postprocess import Candidates

T = TypeVar("T")

_FIRST_CAPACITY = 256
"""Candidates a picture that there is room for at first."""


class Program:
    """An engine with the kernels that go around it."""

    def __init__(
        self, context: Context, gpu: Gpu, spec: Spec, engine: Engine, details: Any, weights: bytes
    ) -> None:
        self.context, self.spec, self.engine = context, spec, engine
        self.input = engine.bindings[details["input"]]
        self.outputs = [engine.bindings[name] for name in details["outputs"]]
        self.heads = self.outputs
        if len(self.outputs) > len(spec.heads):  # it gives every layer
            self.heads = [self.outputs[head.layer] for head in spec.heads]
        self.preprocessing = Preprocessing(*details["preprocessing"])
        postprocessing = kernels.Postprocessing(*details["postprocessing"])
        source = kernels.source(spec, self.preprocessing, postprocessing, self.input, self.heads)
        self.kernels = Kernels(context, machine_code(source, gpu.capability), weights)


class Slot:
    """The stream, memory and graph of one run. A program's slots can run at the same time."""

    def __init__(self, program: Program) -> None:
        context, self._spec = program.context, program.spec
        self._batch = program.input.shape[0]
        self.stream = stream = new_stream(context)
        bindings = program.engine.bindings
        self.memory = {name: DeviceMemory(context, b.nbytes) for name, b in bindings.items()}
        for memory in self.memory.values():
            memory.clear(stream)
        addresses = {name: memory.address for name, memory in self.memory.items()}
        enqueue_engine = program.engine.bind(addresses, stream)
        self._heads = [addresses[head.name] for head in program.heads]
        # The start of `Settings` in common.cu, padded to the alignment of its pictures.
        self._header = struct.Struct(f"<fiqQ{len(self._heads)}Q{8 * (~len(self._heads) & 1)}x")
        self._settings = DeviceMemory(context, self._header.size + PICTURE.size * self._batch)
        self._uploaded = b""
        self._candidates = HostMemory(context)
        self._make_room(_FIRST_CAPACITY * self._batch)
        common = (program.kernels, stream, self._batch, self._settings)
        before = Calls(*common).preprocessing(program.preprocessing, addresses[program.input.name])
        after = Calls(*common).postprocessing(self._spec)
        flags = driver.CUevent_flags
        self._done = done = check(
            driver.cuEventCreate(flags.CU_EVENT_BLOCKING_SYNC | flags.CU_EVENT_DISABLE_TIMING)
        )
        context.own(lambda: driver.cuEventDestroy(done))

        def enqueue() -> None:
            before.enqueue()
            enqueue_engine()
            after.enqueue()

        self._graph = capture(context, stream, enqueue)

    def _make_room(self, count: int) -> None:
        self._capacity = 0  # as it is, should there be no memory for more
        record = 1 + self._spec.row_length
        self._candidates.reserve(4 * (1 + count * record))
        self._capacity = count
        self._count = self._candidates.bytes[:4].view(np.uint32)
        words = self._candidates.bytes[4:][: 4 * count * record].reshape(count, -1)
        self._numbers, self._values = words.view(np.uint32)[:, 0], words.view(np.float32)[:, 1:]

    def wait_for(self, stream: Any) -> None:
        """Have the next run wait, on the GPU, for what is enqueued on that stream."""
        check(driver.cuEventRecord(self._done, stream))
        check(driver.cuStreamWaitEvent(self.stream, self._done, 0))

    def run(self, pictures: Sequence[GpuPicture], logit_threshold: float) -> Candidates:
        if not self._capacity:
            self._make_room(_FIRST_CAPACITY * self._batch)
        while (count := self._launch(pictures, logit_threshold)) > self._capacity:
            self._make_room(min(2 * count, self._batch * self._spec.rows))
        sizes = [picture.size for picture in pictures]
        return Candidates(sizes, self._numbers[:count].astype(np.intp), self._values[:count].copy())

    def _launch(self, pictures: Sequence[GpuPicture], logit_threshold: float) -> int:
        """Gives the number of candidates, of which there may have been too many to write."""
        header = self._header.pack(
            logit_threshold, len(pictures), self._capacity, self._candidates.address, *self._heads
        )
        settings = b"".join([header, *(picture.description for picture in pictures)])
        if settings != self._uploaded:
            self._uploaded = b""
            check(
                driver.cuMemcpyHtoDAsync(
                    self._settings.address, settings, len(settings), self.stream
                )
            )
            self._uploaded = settings
        check(driver.cuGraphLaunch(self._graph, self.stream))
        if self._batch > 1:  # a long run is awaited asleep, to leave its core to the decoders
            check(driver.cuEventRecord(self._done, self.stream))
            check(driver.cuEventSynchronize(self._done))
        else:
            check(driver.cuStreamSynchronize(self.stream))
        return int(self._count[0])


class Slots:
    """At most `limit` slots of one program, made as threads need them and memory allows."""

    def __init__(self, program: Program, limit: int) -> None:
        self.program, self._making, self._count = program, threading.RLock(), 0
        self._idle = Pool(self._make)
        self._turns: SimpleQueue[None] = SimpleQueue()  # a semaphore, at a tenth of the cost
        for _ in range(limit):
            self._turns.put(None)
        self._idle.give(self._make())

    def _make(self) -> Slot:
        with self._making, self.program.context.all_or_nothing():
            slot = Slot(self.program)
            self._count += 1
        return slot

    def fill(self, count: int) -> None:
        """Have `count` of them ready, or as many as there is memory for."""
        with self._making, self.program.context, suppress(OutOfGpuMemoryError):
            while self._count < count:
                self._idle.give(self._make())

    def use(self, work: Callable[[Slot], T]) -> T:
        """Call `work` with a slot of its own, inside the context."""
        self._turns.get()
        try:
            with self.program.context:
                slot = self._next()
                try:
                    return work(slot)
                except BaseException:
                    driver.cuStreamSynchronize(slot.stream)  # it may still read the caller's memory
                    raise
                finally:
                    self._idle.give(slot)
        finally:
            self._turns.put(None)

    def _next(self) -> Slot:
        while True:
            try:
                return self._idle.take()
            except OutOfGpuMemoryError:  # give this turn up for good, and wait for another's slot
                self._turns.get()
