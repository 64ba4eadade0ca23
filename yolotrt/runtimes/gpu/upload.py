"""Puts a picture on the GPU as it lies in memory, with a description for the letterbox kernel."""

from __future__ import annotations

import struct
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver

from yolotrt.darknet.spec import Spec
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.base import NetworkInput
from yolotrt.runtimes.gpu.driver import Context, check
from yolotrt.runtimes.gpu.memory import DeviceMemory, Pool
from yolotrt.runtimes.gpu.yuv import Formula, find_formula
from yolotrt.vision.letterbox import resize_table
from yolotrt.vision.pictures import RGB, check_layout, read_picture
from yolotrt.vision.video_picture import VideoPicture

PICTURE = struct.Struct("<Q7i12x" + 3 * "Qii")
"""`Picture` in common.cu."""
DEFAULT_STREAM = 1
"""The context's legacy default stream, on which FFmpeg finishes the frames that it decodes."""

_RGB, _YUV420, _TENSOR = range(3)
_NO_FORMULA = Formula(0, 0, 0, 0, 0, 0)
_LONGEST_STRIDE = (1 << 31) - 1


class Layout(NamedTuple):
    """Where a picture's bytes are, on the host or the GPU, and how the kernel is to read them."""

    size: tuple[int, int]
    blocks: Sequence[tuple[int, int]]
    """The address and length of each stretch of memory."""
    planes: Sequence[tuple[int, int, int, int]]
    """For each plane: its block, its first byte's place in that, and its row and column strides."""
    owner: Any
    """What keeps the blocks alive."""
    format: int = _RGB
    formula: Formula = _NO_FORMULA
    in_place: bool = False
    """Whether it was decoded in our own context, where the kernel can read it."""


def find_layout(picture: Any, spec: Spec, context: Context) -> Layout:
    """Decodes and checks the picture. For a GPU array, waits for the work that writes it."""
    if isinstance(picture, VideoPicture) and spec.channels == 3 and (yuv := _yuv_layout(picture)):
        return yuv
    if isinstance(picture, NetworkInput):
        tensor = np.ascontiguousarray(picture.tensor, np.float32)
        block = (tensor.ctypes.data, tensor.nbytes)
        return Layout((spec.width, spec.height), [block], [(0, 0, 0, 0)] * 3, tensor, _TENSOR)
    array = picture.array if isinstance(picture, RGB) else picture
    if (interface := getattr(array, "__cuda_array_interface__", None)) is None:
        pixels = read_picture(picture, grey=spec.channels == 1)
        if _extent(pixels.shape, pixels.strides)[1] > 2 * pixels.size:  # as for a small crop
            pixels = np.ascontiguousarray(pixels)
        return _bgr_layout(pixels.ctypes.data, pixels.shape, pixels.strides, pixels)
    shape = tuple(map(int, interface["shape"]))
    check_layout(shape, np.dtype(interface["typestr"]))
    depth = shape[2] if len(shape) == 3 else 1
    strides = tuple(map(int, interface.get("strides") or (shape[1] * depth, depth, 1)))
    if depth > 1 and spec.channels == 1:
        raise YoloTrtError(f"{spec.name} has one channel; convert the GPU array to grey first")
    shape = shape[:2] if depth == 1 else (*shape[:2], 3)
    if _extent(shape, strides[: len(shape)])[1] > _LONGEST_STRIDE:
        raise YoloTrtError("the GPU array is spread over more than 2 GiB; pass a contiguous copy")
    with context:
        _wait_for_producer(array, interface)
    layout = _bgr_layout(int(interface["data"][0]), shape, strides[: len(shape)], array)
    return layout if array is picture else layout._replace(planes=layout.planes[::-1])


@lru_cache(256)
def _extent(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, int]:
    """How far before its first element an array's bytes begin, and how many there are."""
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + 1


def _bgr_layout(address: int, shape: Any, strides: Any, owner: Any) -> Layout:
    before, length = _extent(shape, strides)
    row, column, channel = (*strides, 0)[:3]
    row, column = row * (shape[0] > 1), column * (shape[1] > 1)  # else they may be anything
    planes = [(0, before + colour * channel, row, column) for colour in (2, 1, 0)]
    return Layout((shape[1], shape[0]), [(address - before, length)], planes, owner)


def _yuv_layout(picture: VideoPicture) -> Layout | None:
    """None unless the kernel gives the very bytes that `picture.bgr` does."""
    frame, (transpose, flip_rows, flip_columns) = picture.frame, picture.orientation
    width, height, layout, planes = frame.width, frame.height, frame.format.name, frame.planes
    if on_gpu := picture.is_on_gpu:  # of the decoder's formats, only NV12 has two 8-bit planes
        layout = "yuv420p" if len(planes) == 2 and planes[0].line_size < 2 * width else ""
    if layout not in ("yuv420p", "yuvj420p") or width % 2 or height % 2 or frame.interlaced_frame:
        return None
    if picture.maps_colours:
        return None
    if not (formula := find_formula(layout, width, frame.colorspace, frame.color_range)):
        return None
    size = (height, width) if transpose else (width, height)
    read = []
    for block, start, column in (
        ((0, 0, 1), (1, 0, 2), (1, 1, 2)) if on_gpu else ((0, 0, 1), (1, 0, 1), (2, 0, 1))
    ):
        if (row := planes[block].line_size) < 0:
            return None
        row, column = (column, row) if transpose else (row, column)
        last_column, last_row = (side // (2 if block else 1) - 1 for side in size)
        if flip_rows:
            start, row = start + last_row * row, -row
        if flip_columns:
            start, column = start + last_column * column, -column
        read.append((block, start, row, column))
    blocks = [(plane.buffer_ptr, plane.buffer_size) for plane in planes]
    return Layout(size, blocks, read, picture, _YUV420, formula, on_gpu)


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
        check(driver.cuStreamSynchronize(stream or DEFAULT_STREAM))
    finally:
        driver.cuCtxPopCurrent()


class _Copy:
    """Blocks of memory, copied one after another into a buffer that returns to its pool."""

    def __init__(
        self, pool: Pool[DeviceMemory], blocks: Sequence[tuple[int, int]], stream: Any
    ) -> None:
        self.memory, self._pool = pool.take(), pool
        self.memory.reserve(sum(length for _, length in blocks))
        self.addresses, target = [], self.memory.address
        for address, length in blocks:  # a copy, unlike a kernel, can read any context's memory
            check(driver.cuMemcpyAsync(target, address, length, stream))
            self.addresses.append(target)
            target += length

    def __del__(self) -> None:
        self._pool.give(self.memory)


class GpuPicture(NamedTuple):
    """A picture that the letterbox kernel can read for as long as this exists."""

    description: bytes
    size: tuple[int, int]
    nbytes: int
    in_place: bool
    owners: tuple[Any, ...]


class Uploader:
    def __init__(self, spec: Spec, context: Context, stream: Any) -> None:
        pictures, tables = (Pool(lambda: DeviceMemory(context)) for _ in range(2))
        self._pictures = pictures

        @lru_cache(1024)
        def table(width: int, height: int) -> _Copy:
            taps = resize_table(spec, width, height)
            with context:
                copy = _Copy(tables, [(taps.ctypes.data, taps.nbytes)], stream)
                check(driver.cuStreamSynchronize(stream))
            return copy

        self._table = table

    def send(self, layout: Layout, stream: Any) -> GpuPicture:
        """Unless it is `in_place`, be in the context, and keep `layout` until `stream` is done."""
        table = self._table(*layout.size)
        if layout.in_place:
            owner, addresses = layout.owner, [address for address, _ in layout.blocks]
            nbytes = sum(length for _, length in layout.blocks)
        else:
            owner = _Copy(self._pictures, layout.blocks, stream)
            addresses, nbytes = owner.addresses, owner.memory.size
        fields = [table.addresses[0], layout.format, *layout.formula]
        for block, start, row, column in layout.planes:
            fields += (addresses[block] + start, row, column)
        return GpuPicture(
            PICTURE.pack(*fields), layout.size, nbytes, layout.in_place, (table, owner)
        )
