"""Layers that change the resolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Literal

from yolotrt.darknet.cfg import Section
from yolotrt.darknet.layers.base import (
    MAX_WINDOW,
    Earlier,
    Layer,
    Parameters,
    Shape,
    read_stride,
    slide,
)
from yolotrt.darknet.layers.blur import Blur
from yolotrt.darknet.ops import Ops, Pair, Tensor


class _Pool(Layer):
    function: ClassVar[Literal["Max", "Average"]]

    def read_window(self, section: Section, stride: Pair) -> None:
        self.stride = stride
        self.size = section.integer("size", section.integer("stride", 1), 1, MAX_WINDOW)
        padding = section.integer("padding", self.size - 1, 0, MAX_WINDOW)
        self.shape = slide(section, self.input, self.size, padding, stride)
        self.before = padding // 2
        below, right = (
            max((out - 1) * step + self.size - self.before - length, 0)
            for out, step, length in zip(self.shape[1:], stride, self.input[1:], strict=True)
        )
        self.after = (below, right)
        if max(self.before, below, right) >= self.size:
            section.misfit(
                f"padding={padding} leaves whole windows outside the input; it is the total of"
                " both sides",
                "padding",
            )

    def compute(self, ops: Ops, inputs: Sequence[Tensor], parameters: Parameters) -> Tensor:
        before = (self.before, self.before)
        return ops.pool(inputs[0], self.function, self.size, self.stride, before, self.after)


class MaxPool(_Pool, names=("maxpool", "max")):
    function = "Max"

    def read(self, section: Section, earlier: Earlier) -> None:
        section.refuse("maxpool_zero_nonmax")
        self.blur = Blur(section, read_stride(section))
        self.across_channels = section.flag("maxpool_depth")
        if self.across_channels:
            section.needs("alexeyab", "maxpool_depth")
            section.refuse("antialiasing")
            section.asked |= {"size", "padding"}
            channels = section.integer("out_channels", 1, 1, self.input.channels)
            self.shape = self.input._replace(channels=channels)
        else:
            section.asked.add("out_channels")
            self.read_window(section, self.blur.stride_before)
            pooled, self.shape = self.shape, self.blur.shape(section, self.shape)
            self.misreported = pooled != self.shape

    def compute(self, ops: Ops, inputs: Sequence[Tensor], parameters: Parameters) -> Tensor:
        channels, height, width = self.shape
        if not self.across_channels:
            return self.blur.apply(ops, super().compute(ops, inputs, parameters), channels)
        x = inputs[0]
        rounds, odd = divmod(self.input.channels, channels)
        if odd:  # repeating channels of the first round fills the last without changing a maximum
            x, rounds = ops.concat([x, ops.slice(x, 0, odd, channels)]), rounds + 1
        stacked = ops.reshape(x, (rounds, channels * height, width))
        return ops.reshape(ops.maximum(stacked, 0), self.shape)


class LocalAvgPool(_Pool, names=("local_avgpool", "local_avg")):
    function = "Average"

    def read(self, section: Section, earlier: Earlier) -> None:
        section.needs("alexeyab")
        self.read_window(section, read_stride(section))


class AvgPool(Layer, names=("avgpool", "avg")):
    def read(self, section: Section, earlier: Earlier) -> None:
        self.shape = Shape(self.input.channels, 1, 1)

    def compute(self, ops: Ops, inputs: Sequence[Tensor], parameters: Parameters) -> Tensor:
        return ops.global_mean(inputs[0])


def _shrunk(section: Section, shape: Shape, stride: int) -> Shape:
    if shape.height % stride or shape.width % stride:
        section.misfit(
            f"a stride of {stride} does not divide the {shape} input; use a network size that the"
            " strides divide",
            "stride",
        )
        return shape
    return Shape(shape.channels, shape.height // stride, shape.width // stride)


class Upsample(Layer, names=("upsample",)):
    """A negative stride sums blocks instead."""

    def read(self, section: Section, earlier: Earlier) -> None:
        self.stride = section.integer("stride", 2, -MAX_WINDOW, MAX_WINDOW)
        self.scale = section.number("scale", 1.0)
        channels, height, width = self.input
        if self.stride < 0:
            self.shape = _shrunk(section, self.input, -self.stride)
        else:
            self.shape = Shape(channels, height * self.stride, width * self.stride)

    def compute(self, ops: Ops, inputs: Sequence[Tensor], parameters: Parameters) -> Tensor:
        size = abs(self.stride)
        if self.stride < 0:
            x, scale = ops.pool(inputs[0], "Average", size, (size, size)), self.scale * size**2
        else:
            x, scale = ops.upsample(inputs[0], size), self.scale
        return x if scale == 1 else ops.apply("Mul", x, scale)


class _Reorg(Layer):
    columns: int
    """The width, in blocks, of the planes that the input is taken to have."""

    def read(self, section: Section, earlier: Earlier) -> None:
        section.refuse("reverse", "flatten", "extra")
        self.stride = section.integer("stride", 1, 1, MAX_WINDOW)
        channels, height, width = _shrunk(section, self.input, self.stride)
        self.shape = Shape(channels * self.stride**2, height, width)

    def compute(self, ops: Ops, inputs: Sequence[Tensor], parameters: Parameters) -> Tensor:
        channels, height, width = self.input
        rows = channels * height * width // (self.columns * self.stride**2)
        blocks = ops.reshape(inputs[0], (rows, self.stride, self.columns, self.stride))
        return ops.reshape(ops.transpose(blocks, (1, 3, 0, 2)), self.shape)


class Reorg(_Reorg, names=("reorg",)):
    """YOLOv2's, which is space-to-depth of the buffer read as fewer, larger planes."""

    def read(self, section: Section, earlier: Earlier) -> None:
        super().read(section, earlier)
        if self.input.channels % self.stride**2:
            section.misfit(
                f"[reorg] needs channels in multiples of {self.stride**2}, not"
                f" {self.input.channels}; correct the filters before it"
            )
        self.columns = self.input.width


class Reorg3d(_Reorg, names=("reorg3d",)):
    """Space-to-depth."""

    def read(self, section: Section, earlier: Earlier) -> None:
        super().read(section, earlier)
        section.needs("alexeyab")
        self.columns = self.shape.width
