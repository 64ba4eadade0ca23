"""The TensorRT runtime: lanes for threads and batches."""

from __future__ import annotations

import json
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from cuda.bindings import driver

from yolotrt.darknet.model import Model
from yolotrt.darknet.ops import Array
from yolotrt.darknet.precision import Precision
from yolotrt.darknet.spec import Spec
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.base import Compiler, Parts, Runtime, Trace
from yolotrt.runtimes.gpu.driver import Context, Pool, check, new_stream
from yolotrt.runtimes.gpu.kernels import DETAILS, WEIGHTS
from yolotrt.runtimes.gpu.machine import find_gpus
from yolotrt.runtimes.gpu.slot import Lane, Lanes, Program
from yolotrt.runtimes.gpu.tensorrt import build
from yolotrt.runtimes.gpu.tensorrt.build import engine_parts, plan_name
from yolotrt.runtimes.gpu.upload import PinnedRing, Slot, Uploader, can_pin, read_any
from yolotrt.vision.pictures import ENCODED_TYPES
from yolotrt.vision.postprocess import Candidates

_NARROW_LANES = 4
_WIDE_LANES = 2
_WIDEST = 32
_BYTES_A_VALUE = 64
"""Of GPU memory for each value of the largest layer in a batch: a lane takes up to a fifth."""

log = logging.getLogger("yolotrt")


class Staged:
    """A picture on the GPU. Its memory goes back to the pool with it."""

    def __init__(self, pool: Pool[Slot], size: tuple[int, int]) -> None:
        self.slot, self.size = pool.take(), size
        self._give: Callable[[Slot], None] = pool.give

    def __del__(self) -> None:
        self._give(self.slot)


class TensorRtRuntime(Runtime):
    name = "tensorrt"
    stage_names = ("upload", "letterbox and network")
    target = staticmethod(build.target)
    compile = staticmethod(engine_parts)

    def __init__(self, spec: Spec, parts: Parts, device: int, more: Compiler | None) -> None:
        self._spec, self._gpu, self._more = spec, find_gpus()[device], more
        self._details, self._weights = json.loads(parts[DETAILS]), parts[WEIGHTS]
        self._spare = {int(name[:-5]): parts[name] for name in parts if name.endswith(".plan")}
        self._uploader = Uploader(spec)
        self._context = context = Context(device)
        self._slots = Pool(lambda: Slot(context))
        self._lanes: dict[int, Lanes] = {}
        self._loading = threading.Lock()
        try:
            with context:
                self._uploads = new_stream(context)
            self._ring = PinnedRing(context, self._uploads)
            self._load(1)
        except BaseException:
            self.close()
            raise

    def _load(self, batch: int) -> None:
        with self._loading:
            if batch in self._lanes:
                return
            if batch in self._spare:
                plan = self._spare[batch]
            elif self._more:
                plan = self._more(batch)[plan_name(batch)]
            else:
                raise YoloTrtError(
                    f"the built file has no batch {batch}; build it with that --batch"
                )
            with self._context as context, context.all_or_nothing():
                program = Program(
                    context, self._gpu, self._spec, plan, self._details, self._weights
                )
                self._lanes[batch] = Lanes(program, self.depth(batch))
            self._spare.pop(batch, None)

    def widen(self, batch: int | None) -> int:
        if batch is not None:
            self._load(batch)
            return batch
        batch = max([*self._spare, *self._lanes])
        if self._more:
            peak = self._details["peak"]
            room = min(self._gpu.memory // _BYTES_A_VALUE, 1 << 29) // peak
            batch = min(1 << max(room.bit_length() - 1, 0), _WIDEST)
        try:
            self._load(batch)
        except YoloTrtError as error:
            log.warning("Going on one picture at a time: %s", error)
            return 1
        return batch

    def depth(self, batch: int) -> int:
        return _NARROW_LANES if batch == 1 else _WIDE_LANES

    def adopt_thread(self) -> None:
        self._context.adopt_thread()

    def stage(self, picture: Any, idle: bool = False) -> Staged:
        pixels, stream = read_any(picture, self._spec, self._context), self._uploads
        with self._context:
            staged = Staged(self._slots, (pixels.shape[1], pixels.shape[0]))
            if idle and can_pin(pixels):
                with self._ring.lock:
                    self._uploader.send(pixels, staged.slot, stream, self._ring.take())
            else:
                self._uploader.send(pixels, staged.slot, stream)
                # The driver has read pageable memory by now, but the caller's may be of any kind.
                if not isinstance(picture, ENCODED_TYPES):
                    check(driver.cuStreamSynchronize(stream))
        return staged

    def run(self, staged: Sequence[Staged], logit_threshold: float, batch: int) -> Candidates:
        addresses, sizes = [s.slot.address for s in staged], [s.size for s in staged]

        def work(lane: Lane) -> Candidates:
            check(driver.cuStreamSynchronize(self._uploads))
            return lane.run(addresses, sizes, logit_threshold)

        return self._lanes[batch].use(work)

    def run_one(self, picture: Any, logit_threshold: float) -> Candidates:
        pixels, lanes = read_any(picture, self._spec, self._context), self._lanes[1]

        def work(lane: Lane) -> Candidates:
            idle = lanes.busy() == 1 and can_pin(pixels)  # else the cores have other work
            self._uploader.send(pixels, lane.slot, lane.stream, lane.pinned if idle else None)
            return lane.run(
                [lane.slot.address], [(pixels.shape[1], pixels.shape[0])], logit_threshold
            )

        return lanes.use(work)

    def memory(self) -> dict[str, int]:
        with self._context:
            _, free, total = driver.cuMemGetInfo()
        return {"GPU": total - free}

    def close(self) -> None:
        self._context.close()

    @staticmethod
    def trace(model: Model, precision: Precision, device: int, picture: Any) -> Trace:
        parts = engine_parts(model, precision, device, 1, every_layer=True)
        with closing(TensorRtRuntime(model.spec, parts, device, None)) as runtime:
            is_tensor = getattr(picture, "dtype", None) == np.float32
            if not is_tensor:
                runtime.run_one(picture, np.inf)
            program, lane = runtime._lanes[1].program, runtime._lanes[1].take()
            with runtime._context:
                if is_tensor:
                    tensor, memory = np.ascontiguousarray(picture), lane.memory[program.input.name]
                    check(
                        driver.cuMemcpyHtoDAsync(memory.address, tensor, tensor.nbytes, lane.stream)
                    )
                    lane.enqueue()
                    lane.wait()
                arrays: list[Array] = []
                for binding in (program.input, *program.outputs):
                    array = np.empty(binding.shape[1:], binding.dtype)
                    check(
                        driver.cuMemcpyDtoH(array, lane.memory[binding.name].address, array.nbytes)
                    )
                    arrays.append(np.asarray(array, np.float32))
        return Trace(arrays[0], dict(enumerate(arrays[1:])), "tensorrt")
