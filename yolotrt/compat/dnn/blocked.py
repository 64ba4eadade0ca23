"""The layers' operations on tensors in ONNX Runtime's blocked layout, NCHWc.

Its x86 convolutions keep channels in blocks as wide as a vector register. A blocked tensor's shape
reads (1, C, H, W), but its memory holds (C / block, H, W, block). ONNX Runtime chooses that layout
by itself, but converts back before any operation that it cannot follow, such as a slice or a
reshape. Writing its blocked operators into the graph saves those copies.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from onnx import helper

from yolotrt.darknet.ops import Array, Pair, Tensor
from yolotrt.export.ops import DEFAULT_OPSET, OnnxOps, declare
from yolotrt.runtimes.cpu import Session

NCHWC = "com.microsoft.nchwc"


@cache
def block_size() -> int:
    """The channels in a block: 16 with AVX-512, 8 on other x86 CPUs, and 0 without the layout."""
    ops, probe = BlockedOps(0), np.zeros((4, 1, 1), np.float32)
    ops.graph.input.append(declare("probe", np.float32, [1, *probe.shape]))
    padded = ops.node("ReorderInput", "probe", domain=NCHWC)
    ops.graph.output.append(declare(padded, np.float32, None))
    try:
        return len(Session(ops.model.SerializeToString())(probe)[0])
    except Exception:  # the operators are not registered, and its errors share no base class
        return 0


class BlockedOps(OnnxOps):
    """An operation on blocked tensors gives a blocked one if it can, and else converts them."""

    def __init__(self, block: int) -> None:
        super().__init__(DEFAULT_OPSET)
        self.model.opset_import.append(helper.make_opsetid(NCHWC, 1))
        self.block = block
        self._channels: dict[Tensor, int] = {}
        """Those of each blocked tensor, which are always whole blocks."""

    def blocked(self, x: Tensor, channels: int) -> Tensor:
        if x in self._channels:
            return x
        return self.blocked_node(channels, "ReorderInput", x, domain=NCHWC)

    def plain(self, x: Tensor) -> Tensor:
        if x not in self._channels:
            return x
        return super().node("ReorderOutput", x, channels=self._channels[x], domain=NCHWC)

    def node(self, function: str, *inputs: Tensor, **attributes: Any) -> Tensor:
        return super().node(function, *map(self.plain, inputs), **attributes)

    def blocked_node(self, channels: int, function: str, *inputs: Tensor, **more: Any) -> Tensor:
        """A node that takes its inputs as they are, and whose output is blocked."""
        output = super().node(function, *inputs, **more)
        self._channels[output] = channels
        return output

    def blocked_convolution(
        self, x: Tensor, kernel: Array, bias: Array | None = None, **attributes: Any
    ) -> Tensor:
        """`x` is blocked, unless it is a picture, with fewer channels than a block."""
        filters, channels, *size = kernel.shape
        inner = self.block if channels >= self.block else 1
        blocks = kernel.reshape(filters // self.block, self.block, channels // inner, inner, -1)
        arrays = [blocks.transpose(0, 2, 4, 3, 1).reshape(kernel.shape)]
        constants = map(self.constant, arrays if bias is None else [*arrays, bias])
        return self.blocked_node(
            filters, "Conv", x, *constants, kernel_shape=size, domain=NCHWC, **attributes
        )

    def convolve(self, x: Tensor, kernel: Array, bias: Array, **geometry: Any) -> Tensor:
        filters, channels = kernel.shape[:2]
        ready = x in self._channels or (x == self.graph.input[0].name and channels < self.block)
        if not ready or filters % self.block or geometry["groups"] > 1:
            return super().convolve(x, kernel, bias, **geometry)
        pads, dilations = [geometry["padding"]] * 4, [geometry["dilation"]] * 2
        return self.blocked_convolution(
            x, kernel, bias, strides=geometry["stride"], pads=pads, dilations=dilations
        )

    def apply(self, function: str, *operands: Tensor | float | Array, **settings: float) -> Tensor:
        """Tensors that are all blocked must also be of one size, as blocks do not broadcast."""
        if any(x not in self._channels if isinstance(x, str) else np.ndim(x) for x in operands):
            return super().apply(function, *operands, **settings)
        x, last = next(x for x in operands if isinstance(x, str)), self.graph.node[-1]
        # A convolution of this very layer has no other reader, so it can take in the activation.
        ours = last.op_type == "Conv" and x in last.output and x.startswith(f"{self.scope}/")
        if ours and function == "LeakyRelu":
            fused = {"activation": function, "activation_params": [settings["alpha"]]}
            last.attribute.extend(helper.make_attribute(*item) for item in fused.items())
            return x
        inputs = [one if isinstance(one, str) else self.constant(one) for one in operands]
        return self.blocked_node(self._channels[x], function, *inputs, **settings)

    def pool(
        self,
        x: Tensor,
        kind: Literal["Max", "Average"],
        size: int,
        stride: Pair,
        before: Pair = (0, 0),
        after: Pair = (0, 0),
    ) -> Tensor:
        if x not in self._channels:
            return super().pool(x, kind, size, stride, before, after)
        window = {"kernel_shape": [size] * 2, "strides": stride, "pads": [*before, *after]}
        return self.blocked_node(self._channels[x], f"{kind}Pool", x, domain=NCHWC, **window)

    def upsample(self, x: Tensor, factor: int) -> Tensor:
        if x not in self._channels:
            return super().upsample(x, factor)
        scales = [1, 1, factor, factor]
        return self.blocked_node(self._channels[x], "Upsample", x, scales=scales, domain=NCHWC)

    def slice(self, x: Tensor, axis: int, start: int, stop: int) -> Tensor:
        if x not in self._channels or axis or start % self.block or stop % self.block:
            return super().slice(x, axis, start, stop)
        starts_ends_axes = (self.constant([value], np.int64) for value in (start, stop, 1))
        return self.blocked_node(stop - start, "Slice", x, *starts_ends_axes)

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        if len(parts) == 1 or any(x not in self._channels for x in parts):
            return super().concat(parts)
        return self.blocked_node(sum(self._channels[x] for x in parts), "Concat", *parts, axis=1)
