"""The layers' operations as ONNX nodes. All that differs between opsets is here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from yolotrt.darknet.ops import Array, Pair, Tensor

OPSETS = range(7, 22)
DEFAULT_OPSET = 17
INT8_LIMIT = 127

_IR_VERSIONS = {7: 4, 10: 5, 11: 6, 12: 7, 15: 8, 19: 9, 21: 10}
"""By the first opset that needs each. Below 4, every weight would have to be an input."""


def declare(name: str, dtype: DTypeLike, shape: Sequence[int | str] | None) -> onnx.ValueInfoProto:
    """An input or output of a graph."""
    return helper.make_tensor_value_info(name, onnx_type(dtype), shape)


def onnx_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class OnnxOps:
    """Collects nodes into a model. `scope`, `dtype` and `quantized` apply to those added next."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.model = onnx.ModelProto(
            ir_version=max(ir for first, ir in _IR_VERSIONS.items() if first <= opset),
            opset_import=[helper.make_opsetid("", opset)],
            producer_name="yolotrt",
        )
        self.graph = self.model.graph
        self.scope = "input"
        self.dtype: type[np.floating[Any]] = np.float32
        self.quantized = False

    def node(self, function: str, *inputs: Tensor, **attributes: Any) -> Tensor:
        name = f"{self.scope}/{function}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(function, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Tensor:
        name = f"{self.scope}/constant{len(self.graph.initializer)}"
        array = np.asarray(value, dtype or self.dtype)
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def cast(self, x: Tensor, dtype: DTypeLike) -> Tensor:
        return self.node("Cast", x, to=onnx_type(dtype))

    def quantize(self, x: Tensor, scale: float | Array, **attributes: int) -> Tensor:
        return self.node("QuantizeLinear", x, *self._grid(scale), **attributes)

    def dequantize(self, x: Tensor, scale: float | Array, **attributes: int) -> Tensor:
        return self.node("DequantizeLinear", x, *self._grid(scale), **attributes)

    def _grid(self, scale: float | Array) -> tuple[Tensor, Tensor]:
        return self.constant(scale, np.float32), self.constant(np.zeros_like(scale), np.int8)

    def _moved(self, since: int, function: str, x: Tensor, **lists: Sequence[int]) -> Tensor:
        """A node whose integer lists are attributes before opset `since`, and inputs from it."""
        if self.opset < since:
            return self.node(function, x, **lists)
        return self.node(function, x, *(self.constant(v, np.int64) for v in lists.values()))

    def apply(self, function: str, *operands: Tensor | float | Array, **settings: float) -> Tensor:
        inputs = [
            x if isinstance(x, str) else self.constant(np.array(x, ndmin=4)) for x in operands
        ]
        return self.node(function, *inputs, **settings)

    def clip(self, x: Tensor, low: float, high: float) -> Tensor:
        if self.opset < 11:
            return self.node("Clip", x, min=float(low), max=float(high))
        return self.node("Clip", x, self.constant(low), self.constant(high))

    def convolve(
        self,
        x: Tensor,
        kernel: Array,
        bias: Array,
        *,
        stride: Pair,
        padding: int,
        dilation: int,
        groups: int,
    ) -> Tensor:
        weights = self.constant(kernel)
        if self.quantized:
            scales = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)) / INT8_LIMIT, 1e-12)
            weights = self.dequantize(self.quantize(weights, scales, axis=0), scales, axis=0)
        return self.node(
            "Conv",
            x,
            weights,
            self.constant(bias),
            kernel_shape=kernel.shape[2:],
            strides=stride,
            pads=[padding] * 4,
            dilations=[dilation] * 2,
            group=groups,
        )

    def pool(
        self,
        x: Tensor,
        kind: Literal["Max", "Average"],
        size: int,
        stride: Pair,
        before: Pair = (0, 0),
        after: Pair = (0, 0),
    ) -> Tensor:
        pads = [*before, *after]
        return self.node(f"{kind}Pool", x, kernel_shape=[size] * 2, strides=stride, pads=pads)

    def global_mean(self, x: Tensor) -> Tensor:
        return self.node("GlobalAveragePool", x)

    def maximum(self, x: Tensor, axis: int) -> Tensor:
        return self._moved(18, "ReduceMax", x, axes=[axis + 1])

    def sum(self, x: Tensor, axis: int) -> Tensor:
        return self._moved(13, "ReduceSum", x, axes=[axis + 1])

    def upsample(self, x: Tensor, factor: int) -> Tensor:
        scales = [1.0, 1.0, float(factor), float(factor)]
        if self.opset < 9:
            return self.node("Upsample", x, mode="nearest", scales=scales)
        given = self.constant(scales, np.float32)
        if self.opset < 11:
            return self.node("Upsample" if self.opset == 9 else "Resize", x, given, mode="nearest")
        return self.node(
            "Resize",
            x,
            self.constant([], np.float32) if self.opset < 13 else "",  # the unused region
            given,
            mode="nearest",
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )

    def pad(self, x: Tensor, after: Pair) -> Tensor:
        return self._moved(11, "Pad", x, pads=[0] * 6 + list(after)) if any(after) else x

    def slice(self, x: Tensor, axis: int, start: int, stop: int) -> Tensor:
        return self._moved(10, "Slice", x, starts=[start], ends=[stop], axes=[axis + 1])

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        return parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=1)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return self.node("Reshape", x, self.constant([0, *shape], np.int64))

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        return self.node("Transpose", x, perm=[0, *(axis + 1 for axis in order)])
