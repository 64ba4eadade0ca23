"""What the GPU runtimes share: uploads, a program for each batch size, and slots for threads."""

from __future__ import annotations

import json
import threading
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from yolotrt.darknet.ops import Array
from yolotrt.darknet.spec import Spec
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.base import WIDEST, Compiler, NetworkInput, Parts, Runtime, Trace
from yolotrt.runtimes.gpu.driver import Context, check, new_stream
from yolotrt.runtimes.gpu.engine import Engine
from yolotrt.runtimes.gpu.execution import Program, Slot, Slots
from yolotrt.runtimes.gpu.kernels import DETAILS, WEIGHTS, plan_name
from yolotrt.runtimes.gpu.machine import find_gpus
from yolotrt.runtimes.gpu.selfcheck import check_once
from yolotrt.runtimes.gpu.upload import DEFAULT_STREAM, GpuPicture, Uploader, find_layout
from yolotrt.vision.postprocess import Candidates

_SINGLE_SLOTS, _WIDE_SLOTS = 4, 2
_BYTES_A_VALUE = 64
"""Of GPU memory for each value of the largest layer in a batch, so a slot takes up to a fifth."""


class GpuRuntime(Runtime):
    """Its parts are a plan for each batch size, with the `DETAILS` and `WEIGHTS` of our kernels."""

    stage_names = ("upload", "letterbox and network")
    gpu: int

    @abstractmethod
    def load_engine(self, context: Context, plan: bytes, details: Any) -> Engine:
        """Is called inside the context."""

    def __init__(self, spec: Spec, parts: Parts, device: int, more: Compiler | None) -> None:
        self.spec, self.gpu, self._more = spec, device, more
        self.gpu_memory = find_gpus()[device].memory
        self._peak = json.loads(parts[DETAILS])["peak"]
        self._given = {int(name[:-5]): parts for name in parts if name.endswith(".plan")}
        self._widest_given = max(self._given)
        self._slots: dict[int, Slots] = {}
        self._loading = threading.Lock()
        self._context = Context(device)
        try:
            with self._context:
                self._uploads = new_stream(self._context)
            self._uploader = Uploader(spec, self._context, self._uploads)
            self.prepare(min(self._given))
        except BaseException:
            self.close()
            raise

    def widest_batch(self, most: int = WIDEST) -> int:
        if not self._more:
            return self._widest_given
        room: int = min(self.gpu_memory // _BYTES_A_VALUE, 1 << 29) // self._peak
        return min(1 << max(room.bit_length() - 1, 0), most)

    def prepare(self, batch: int) -> int:
        with self._loading:
            if batch in self._slots:
                return batch
            if batch in self._given:
                given = self._given[batch]  # with the parts of this batch alone in a folder
                parts: Parts = {name.removeprefix(f"{batch}/"): given[name] for name in given}
            elif self._more:
                parts = self._more(batch)
            else:
                raise YoloTrtError(
                    f"the built file has no batch {batch}; build it with that --batch"
                )
            details, gpu = json.loads(parts[DETAILS]), find_gpus()[self.gpu]
            with self._context as context, context.all_or_nothing():
                engine = self.load_engine(context, parts[plan_name(batch)], details)
                program = Program(context, gpu, self.spec, engine, details, parts[WEIGHTS])
                self._slots[batch] = Slots(program, self.depth(batch))
            try:
                check_once(self, parts, batch)
            except BaseException:
                del self._slots[batch]
                raise
            self._given.pop(batch, None)  # a plan takes hundreds of megabytes
        return batch

    def depth(self, batch: int) -> int:
        return _SINGLE_SLOTS if batch == 1 else _WIDE_SLOTS

    def prepare_for_video(self, batch: int) -> None:
        # A slot captures a CUDA graph, and each decoder that opens would spoil an attempt at that.
        self._slots[batch].fill(self.depth(batch))

    def adopt_thread(self) -> None:
        self._context.adopt_thread()

    def stage(self, picture: Any) -> GpuPicture:
        layout = find_layout(picture, self.spec, self._context)
        if layout.in_place:
            return self._uploader.send(layout, self._uploads)
        with self._context:
            try:
                return self._uploader.send(layout, self._uploads)
            finally:  # until then, the driver may still be reading the picture
                check(driver.cuStreamSynchronize(self._uploads))

    def run(self, staged: Sequence[GpuPicture], logit_threshold: float, batch: int) -> Candidates:
        return self._slots[batch].use(lambda slot: _run(slot, staged, logit_threshold))

    def run_one(self, picture: Any, logit_threshold: float) -> Candidates:
        layout = find_layout(picture, self.spec, self._context)
        return self._slots[1].use(
            lambda slot: _run(slot, [self._uploader.send(layout, slot.stream)], logit_threshold)
        )

    def read_layers(self, picture: Any) -> Trace:
        """The engine's input and outputs for a picture, if it was built to give every layer."""
        if getattr(picture, "dtype", None) == np.float32:
            picture = NetworkInput(picture)
        staged, program = self.stage(picture), self._slots[1].program

        def read(slot: Slot) -> list[Array]:
            _run(slot, [staged], np.inf)
            arrays = []
            for binding in (program.input, *program.outputs):
                array = np.empty(binding.shape[1:], binding.dtype)
                source = slot.memory[binding.name].address
                check(driver.cuMemcpyDtoH(array.ctypes.data, source, array.nbytes))
                arrays.append(np.asarray(array, np.float32))
            return arrays

        tensor, *layers = self._slots[1].use(read)
        return Trace(tensor, dict(enumerate(layers)), self.name)

    def memory(self) -> dict[str, int]:
        with self._context:
            _, free, total = driver.cuMemGetInfo()
        return {"GPU": total - free}

    def close(self) -> None:
        self._context.close()


def _run(slot: Slot, pictures: Sequence[GpuPicture], logit_threshold: float) -> Candidates:
    if any(picture.in_place for picture in pictures):
        slot.wait_for(DEFAULT_STREAM)
    return slot.run(pictures, logit_threshold)
