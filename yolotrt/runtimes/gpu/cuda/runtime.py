"""The cuda runtime: it compiles the kernels, chooses their grids and launches them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes import cache
from yolotrt.runtimes.base import Parts, Trace
from yolotrt.runtimes.gpu import selfcheck
from yolotrt.runtimes.gpu.compiler import machine_code
from yolotrt.runtimes.gpu.cuda.planning import GROUP, Step, View, Window, padded, plan
from yolotrt.runtimes.gpu.driver import Context, check
from yolotrt.runtimes.gpu.kernels import Binding
from yolotrt.runtimes.gpu.launching import Call, Kernels
from yolotrt.runtimes.gpu.machine import find_gpus
from yolotrt.runtimes.gpu.memory import DeviceMemory
from yolotrt.runtimes.gpu.preprocessing import Launch, expression
from yolotrt.runtimes.gpu.runtime import GpuRuntime


class Tile(NamedTuple):
    """What a block of the convolution makes, and how many blocks share that sum."""

    cells: int
    filters: int
    splits: int


def choose_tile(cells: int, filters: int, turns: int, multiprocessors: int) -> Tile:
    """The tile that is quickest by an estimate, whose microseconds were measured on an H100."""

    options = []
    for width in [64] if filters % 128 else [64, 128]:
        blocks = -(-cells // 64) * filters // width
        # Splitting pays only while all the blocks run at once, three on a multiprocessor.
        for splits in range(1, max(min(turns, 12, 3 * multiprocessors // blocks), 1) + 1):
            turn = 0.25 + -(-blocks * splits // multiprocessors) * (0.12 + width / 1000)
            adding = 2.5 + 0.35 * splits if splits > 1 else 0
            options.append((turns / splits * turn + adding, Tile(64, width, splits)))
    return min(options)[1]


def source(activations: Sequence[str]) -> str:
    """The kernels, which know an activation by its place in this list."""
    cases = (f"CASE({kind}, {expression(name)})" for kind, name in enumerate(activations))
    files = resources.files(__package__)
    texts = (files.joinpath(name).read_text("utf-8") for name in ("instructions.cu", "layers.cu"))
    return "\n".join([f"#define ACTIVATIONS {' '.join(cases)}", *texts])


class CudaEngine:
    def __init__(self, context: Context, plan: bytes, details: Any, device: int) -> None:
        self._batch = batch = int.from_bytes(plan[-4:], "little")
        if batch > (most := ((1 << 31) - 1) // details["peak"]):
            raise YoloTrtError(
                f"a batch of {batch} is too large for this model; the most is {most}"
            )
        self._places, self._scratch = details["places"], details["scratch"]
        self.bindings = {
            name: Binding(name, np.dtype(np.float32), (batch, *shape), channels_last)
            for name, (shape, channels_last) in details["bindings"].items()
        }
        self._steps = [
            Step([View(*view) for view in views], sides, Window(*window), *rest)
            for views, sides, window, *rest in details["steps"]
        ]
        self._activations = sorted({step.activation for step in self._steps})
        code = machine_code(source(self._activations), find_gpus()[device].capability)
        self._kernels = Kernels(context, code, plan)
        count = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
        self._multiprocessors = check(driver.cuDeviceGetAttribute(count, device))

    def _launch(self, step: Step) -> tuple[Launch, int]:
        """The kernel with its grid, and the grid's depth. `size` is that of the partial sums."""
        (source, _, output), cells = step.views, step.sides[2] * step.sides[3]
        if not step.weights:
            groups = -(-(padded(output.first + output.channels) - output.first) // GROUP)
            return Launch("resample", (-(-cells // 16), groups), (256, 1)), self._batch
        cells, filters = cells * self._batch, output.channels + -output.channels % 64
        turns = -(-source.channels // 32) * step.window.size**2
        tile = choose_tile(cells, filters, turns, self._multiprocessors)
        blocks = -(-cells // tile.cells) * filters // tile.filters
        size = 4 * blocks * tile.cells * tile.filters * tile.splits if tile.splits > 1 else 0
        grid, threads = (blocks, tile.splits), (2 * tile.cells, 1)
        return Launch(f"convolve{tile.filters}", grid, threads, 512 * tile.filters + 128, size), 1

    def _arguments(self, step: Step, addresses: Mapping[str, int]) -> list[int]:
        """`Step` in layers.cu, up to its biases."""
        weights = [self._kernels.weights.address + start for start in step.weights] or [0] * 4
        return [
            *(word for view in step.views for word in (addresses.get(view.buffer, 0), *view[1:])),
            *step.sides,
            *step.window,
            self._activations.index(step.activation),
            int(np.float32(step.scale).view(np.uint32)),
            self._batch,
            *weights,
        ]

    def bind(self, addresses: Mapping[str, int], stream: Any) -> Callable[[], None]:
        launches = list(map(self._launch, self._steps))
        partial_bytes = max((launch.size for launch, _ in launches), default=0)
        scratch, partial_sums, arrivals = (
            DeviceMemory(self._kernels.context, size + 4)
            for size in (4 * self._batch * self._scratch, partial_bytes, partial_bytes // 1024)
        )
        arrivals.clear(stream)
        places = {n: scratch.address + 4 * self._batch * at for n, at in self._places.items()}
        calls = []
        for step, (launch, depth) in zip(self._steps, launches, strict=True):
            words = self._arguments(step, {**places, **addresses})
            words += [partial_sums.address, arrivals.address]
            calls.append(Call(self._kernels, launch, depth, stream, words))

        def enqueue() -> None:
            for call in calls:
                call()

        return enqueue


class CudaRuntime(GpuRuntime):
    name = "cuda"

    @staticmethod
    def target(device: int) -> dict[str, str]:
        return {"cuda runtime": cache.source_digest("runtimes/gpu/cuda/*.*")}

    @staticmethod
    def compile(model: Model, precision: Precision, device: int, batch: int) -> Parts:
        parts = plan(model, precision.name, batch)
        return {**parts, selfcheck.REFERENCE: selfcheck.reference_part(model)}

    def load_engine(self, context: Context, plan: bytes, details: Any) -> CudaEngine:
        return CudaEngine(context, plan, details, self.gpu)

    @staticmethod
    def trace(model: Model, precision: Precision, device: int, picture: Any) -> Trace:
        parts = plan(model, precision.name, 1, every_layer=True)
        with closing(CudaRuntime(model.spec, parts, device, None)) as runtime:
            return runtime.read_layers(picture)
