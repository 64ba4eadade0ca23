"""Puts a uint8 picture on the GPU, behind the tables that tell the kernel how to resize it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from yolotrt.darknet.spec import Spec
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.tensorrt.cuda import Context, DeviceMemory, HostMemory, check
from yolotrt.vision.letterbox import TAP, placement, rows_read, taps
from yolotrt.vision.pictures import Pixels, check_layout, read_picture

_CHUNK = 1 << 19
"""Bytes copied to pinned memory at a time, while the ones before travel to the GPU."""
_LEGACY_STREAM = 1


class GpuPixels(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _extent(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """How far before its first element an array's bytes begin, and how many there are."""
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + 1


def _wait_for_producer(array: Any, interface: dict[str, Any]) -> None:
    stream = interface.get("stream")
    torch = sys.modules.get("torch")
    if stream is None and torch and isinstance(array, torch.Tensor):  # it names no stream
        stream = torch.cuda.current_stream(array.device).cuda_stream
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_CONTEXT
    failed, owner = driver.cuPointerGetAttribute(attribute, interface["data"][0])
    if failed:
        raise YoloTrtError("the GPU array does not point to GPU memory; was it freed?")
    # The default streams are a context's own. Memory from a pool has no context, and uses ours.
    check(driver.cuCtxPushCurrent(owner if int(owner) else check(driver.cuCtxGetCurrent())))
    try:
        check(driver.cuStreamSynchronize(stream or _LEGACY_STREAM))
    finally:
        driver.cuCtxPopCurrent()


def read_any(picture: Any, spec: Spec, context: Context) -> Pixels | GpuPixels:
    """Checked pixels on the host, or on the GPU with the work that writes them finished."""
    interface = getattr(picture, "__cuda_array_interface__", None)
    if interface is None:
        return read_picture(picture, grey=spec.channels == 1)
    shape = tuple(map(int, interface["shape"]))
    check_layout(shape, np.dtype(interface["typestr"]))
    depth = shape[2] if len(shape) == 3 else 1
    strides = tuple(map(int, interface.get("strides") or (shape[1] * depth, depth, 1)))
    if depth > 1 and spec.channels == 1:
        raise YoloTrtError(f"{spec.name} has one channel; convert the GPU array to grey first")
    with context:
        _wait_for_producer(picture, interface)
    shape = shape[:2] if depth == 1 else (*shape[:2], 3)
    return GpuPixels(int(interface["data"][0]), shape, strides[: len(shape)])


def _header(
    spec: Spec, shape: Sequence[int], strides: Sequence[int], rows: NDArray[np.void]
) -> Pixels:
    """The kernel's `Picture` structure."""
    place = placement(spec, shape[1], shape[0])
    table = np.zeros(spec.width + spec.height, TAP)
    table["first"] = -1
    table[place.left :][: place.width] = taps(shape[1], place.width, vertical=False)
    table[spec.width + place.top :][: place.height] = rows
    row, column, channel = (*strides, 0)[:3]
    red = _extent(shape, strides)[0] + 2 * channel
    layout = np.array([red, row, column, -channel], np.int64)
    return np.concatenate([layout.view(np.uint8), table.view(np.uint8)])


def _byte_rows(pixels: Pixels) -> tuple[Pixels, tuple[int, ...]]:
    """Each row as one run of bytes, and the strides within it.

    NumPy copies three bytes at a time very slowly, so mirrored, RGB and BGRA views go as they lie.
    """
    if not pixels.flags.c_contiguous:
        strides = pixels.strides[1:]
        length = _extent(pixels.shape[1:], strides)[1]
        if length <= 4 * pixels.shape[1]:
            lowest = np.flip(pixels, tuple(i + 1 for i, step in enumerate(strides) if step < 0))
            shape, steps = (len(pixels), length), (pixels.strides[0], 1)
            return np.lib.stride_tricks.as_strided(lowest, shape, steps, writeable=False), strides
        pixels = np.ascontiguousarray(pixels)
    return pixels.reshape(len(pixels), -1), (3, 1) if pixels.ndim == 3 else (1,)


class Headers:
    """Remembers the headers of recent picture layouts."""

    def __init__(self, spec: Spec) -> None:
        @lru_cache(256)
        def for_host(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[Pixels, Any]:
            used, rows = rows_read(shape[0], placement(spec, shape[1], shape[0]).height)
            return _header(spec, shape, strides, rows), used

        @lru_cache(256)
        def for_gpu(shape: tuple[int, ...], strides: tuple[int, ...]) -> Pixels:
            rows = taps(shape[0], placement(spec, shape[1], shape[0]).height, vertical=True)
            return _header(spec, shape, strides, rows)

        self.for_host, self.for_gpu = for_host, for_gpu


class Uploader:
    """Serves one thread at a time, which must wait for `stream` between pictures."""

    def __init__(self, context: Context, headers: Headers, stream: Any) -> None:
        self.stream = stream
        self._headers = headers
        self._pinned = HostMemory(context)

    def send(self, pixels: Pixels | GpuPixels, memory: DeviceMemory) -> None:
        if isinstance(pixels, GpuPixels):
            self._copy(pixels, memory)
            return
        lines, strides = _byte_rows(pixels)
        length = lines.shape[1]
        header, used = self._headers.for_host(pixels.shape, (length, *strides))
        pinned, total = self._pinned, len(header) + len(used) * length
        pinned.reserve(total)
        memory.reserve(total)
        pinned.bytes[: len(header)] = header
        body = pinned.bytes[len(header) : total].reshape(-1, length)
        step, sent = -(-len(used) // max(round(total / _CHUNK), 1)), 0
        for start in range(0, len(used), step):
            stop = start + step
            if len(used) == len(lines):
                body[start:stop] = lines[start:stop]
            elif lines.flags.c_contiguous:
                lines.take(used[start:stop], 0, body[start:stop], "clip")
            else:  # `take` would copy all of it first
                body[start:stop] = lines[used[start:stop]]
            end = min(len(header) + stop * length, total)
            target, source = memory.address + sent, pinned.address + sent
            check(driver.cuMemcpyHtoDAsync(target, source, end - sent, self.stream))
            sent = end

    def _copy(self, pixels: GpuPixels, memory: DeviceMemory) -> None:
        """A copy, unlike our kernel, can read the memory of any context."""
        header = self._headers.for_gpu(pixels.shape, pixels.strides)
        before, length = _extent(pixels.shape, pixels.strides)
        memory.reserve(len(header) + length)
        check(driver.cuMemcpyHtoDAsync(memory.address, header, len(header), self.stream))
        target, source = memory.address + len(header), pixels.address - before
        check(driver.cuMemcpyAsync(target, source, length, self.stream))
