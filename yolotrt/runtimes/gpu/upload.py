"""Puts a uint8 picture on the GPU, behind the tables that tell the kernel how to resize it."""

from __future__ import annotations

import sys
import threading
from functools import lru_cache, partial
from itertools import cycle
from typing import Any, NamedTuple

import cv2
import numpy as np
from cuda.bindings import driver

from yolotrt.darknet.spec import Spec
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.gpu.driver import Context, DeviceMemory, HostMemory, check
from yolotrt.runtimes.gpu.launching import Call, Kernels
from yolotrt.runtimes.gpu.preprocessing import Launch
from yolotrt.vision.letterbox import TAP, placement, rows_read, taps
from yolotrt.vision.pictures import Pixels, check_layout, read_picture

_CHUNK = 1 << 22
"""Bytes copied to pinned memory at a time, while the ones before travel to the GPU."""
_RING = 4
_WORD = 16
_LEGACY_STREAM = 1

Shape = tuple[int, ...]


class GpuPixels(NamedTuple):
    address: int
    shape: Shape
    strides: Shape


@lru_cache(256)
def _extent(shape: Shape, strides: Shape) -> tuple[int, int]:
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


def _header(spec: Spec, shape: Shape, strides: Shape, height: int) -> Pixels:
    """The kernel's `Picture` structure. Of `height` rows, `shape` may hold only those it reads."""
    place = placement(spec, shape[1], height)
    table = np.zeros(spec.width + spec.height, TAP)
    table["first"] = -1
    table[place.left :][: place.width] = taps(shape[1], place.width, vertical=False)
    table[spec.width + place.top :][: place.height] = (
        rows_read(height, place.height)[1]
        if shape[0] < height
        else taps(height, place.height, vertical=True)
    )
    row, column, channel = (*strides, 0)[:3]
    red = _extent(shape, strides)[0] + 2 * channel
    layout = np.array([red, row, column, -channel], np.int64)
    return np.concatenate([layout.view(np.uint8), table.view(np.uint8)])


class Slot(DeviceMemory):
    """Room for one picture on the GPU."""

    _header: Pixels | None = None

    def begin(self, header: Pixels, length: int, stream: Any) -> int:
        """Put the header in place, unless it is there. Gives the address for the pixels."""
        if header is not self._header or len(header) + length > self.size:
            self._header = None
            self.reserve(len(header) + length)
            check(driver.cuMemcpyHtoDAsync(self.address, header, len(header), stream))
            self._header = header
        return self.address + len(header)


class Pinned(HostMemory):
    """Where a picture waits for the GPU."""

    def __init__(self, context: Context, stream: Any) -> None:
        super().__init__(context)
        self._stream = stream

    def send(self, target: int, start: int, end: int) -> None:
        """Copy these bytes to the same offsets from `target`."""
        source = self.address + start
        check(driver.cuMemcpyHtoDAsync(target + start, source, end - start, self._stream))


class PinnedRing:
    """Lets a picture be copied to pinned memory while those before it travel to the GPU."""

    def __init__(self, context: Context, stream: Any) -> None:
        self._stream, self.lock = stream, threading.Lock()
        self._turns = cycle(enumerate([Pinned(context, stream) for _ in range(_RING)]))

    def take(self) -> Pinned:
        """Hold `lock` until it is sent."""
        number, pinned = next(self._turns)
        if not number:
            check(driver.cuStreamSynchronize(self._stream))
        return pinned


class Fetched(Pinned):
    """Copied by a kernel, in whole words, which is quicker if the GPU has nothing else to do."""

    def __init__(self, kernels: Kernels, stream: Any) -> None:
        super().__init__(kernels.context, stream)
        self._fetch = Call(kernels, Launch("fetch", (256, 1), (256, 1)), 1, stream, [0] * 3)

    def send(self, target: int, start: int, end: int) -> None:
        start -= start % _WORD
        self._fetch.arguments[:] = target + start, self.address + start, -((start - end) // _WORD)
        self._fetch()


def can_pin(pixels: Pixels | GpuPixels) -> bool:
    """Whether it is on the host with three channels, packed in each row."""
    return isinstance(pixels, np.ndarray) and pixels.strides[1:] == (3, 1)


class Uploader:
    """Pictures go as they lie in memory, since the kernel takes any strides."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._header = lru_cache(256)(partial(_header, spec))

    def send(
        self, pixels: Pixels | GpuPixels, slot: Slot, stream: Any, pinned: Pinned | None = None
    ) -> None:
        """The caller must wait for `stream`. Where it `can_pin`, that trades cores for time."""
        height, width = pixels.shape[:2]
        if isinstance(pixels, GpuPixels):
            address = pixels.address
        else:
            packed = pixels.strides[1:] in ((3, 1), (1,))
            resized = placement(self._spec, width, height).height
            if packed and height > 6 * resized:  # under a third of its rows are read
                pixels = pixels[rows_read(height, resized)[0]]
            if pinned:
                self._send_pinned(pixels, height, slot, stream, pinned)
                return
            if _extent(pixels.shape, pixels.strides)[1] > 2 * pixels.size:
                pixels = np.ascontiguousarray(pixels)
            address = pixels.ctypes.data
        # A copy, unlike our kernel, can read the memory of any context.
        before, length = _extent(pixels.shape, pixels.strides)
        target = slot.begin(self._header(pixels.shape, pixels.strides, height), length, stream)
        check(driver.cuMemcpyAsync(target, address - before, length, stream))

    def _send_pinned(
        self, pixels: Pixels, height: int, slot: Slot, stream: Any, pinned: Pinned
    ) -> None:
        """OpenCV's channel swap is a copy on all cores, in a fifth of the time that one takes."""
        row, length = pixels.shape[1] * 3, pixels.size
        header = self._header(pixels.shape, (row, 3, -1), height)
        target = slot.begin(header, length + _WORD, stream)
        pinned.reserve(length + _WORD)
        swapped = pinned.bytes[:length].reshape(pixels.shape)
        step = -(-len(pixels) // -(-length // _CHUNK))
        for top in range(0, len(pixels), step):
            band, at = swapped[top : top + step], top * row
            cv2.cvtColor(pixels[top : top + step], cv2.COLOR_BGR2RGB, band)
            pinned.send(target, at, at + band.size)
