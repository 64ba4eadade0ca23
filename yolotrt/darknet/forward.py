"""A forward pass in NumPy, for the few pictures that test a network before it goes to a GPU.

It shares nothing with ONNX or TensorRT, so it can judge them, and it loads no other runtime.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from yolotrt.darknet.layers import INPUT, Parameters
from yolotrt.darknet.network import Network
from yolotrt.darknet.ops import Array, Pair

Role = Literal["kernel", "constant", "convolved", "output"]
Hook = Callable[[int, Role, Array], Array]
"""Is given a layer's number and each array that the layer uses or makes, and may replace it."""

_BAND = 1 << 22
"""How many values of a convolution's windows are copied at a time, to bound the memory."""

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Exp": np.exp,
    "Tanh": np.tanh,
    "Floor": np.floor,
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x, alpha: np.maximum(x, scaled := x * alpha, out=scaled),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "Selu": lambda x, alpha, gamma: gamma * _FUNCTIONS["Elu"](x, alpha),
}


def forward(
    network: Network, parameters: Parameters, tensor: Array, hook: Hook = lambda layer, role, x: x
) -> list[Array]:
    """The heads' raw (C, H, W) values for a float32 network input."""
    heads = [head.index for head in network.heads]
    layers = network.needed_for(heads)
    last_reader = {source: layer for layer in layers for source in layer.sources}
    outputs: dict[int, Any] = {INPUT: hook(INPUT, "output", tensor)}
    with np.errstate(all="ignore"):
        for layer in layers:
            ops: Any = _NumpyOps(partial(hook, layer.index))
            output: Any = layer.compute(ops, [outputs[i] for i in layer.sources], parameters)
            outputs[layer.index] = hook(layer.index, "output", output)
            for source in set(layer.sources).difference(heads):
                if last_reader[source] is layer:
                    del outputs[source]
    return [outputs[index] for index in heads]


def _padded(x: Any, before: Pair, after: Pair, fill: float = 0) -> Any:
    margins = [(0, 0), *zip(before, after, strict=True)]
    return np.pad(x, margins, constant_values=fill) if any(before + after) else x


class _NumpyOps:
    """`Ops`, with arrays where that has the names of tensors."""

    def __init__(self, hook: Callable[[Role, Array], Array]) -> None:
        self._hook = hook

    def apply(self, function: str, *operands: Any, **settings: float) -> Any:
        x, *others = (np.asarray(operand, np.float32) for operand in operands)
        # An operand that is broadcast, such as batch norm's factors, counts as a constant.
        others = [self._hook("constant", y) if y.size < x.size else y for y in others]
        return _FUNCTIONS[function](x, *others, **settings)

    def clip(self, x: Any, low: float, high: float) -> Any:
        return x.clip(low, high)

    def convolve(
        self,
        x: Any,
        kernel: Array,
        bias: Array,
        *,
        stride: Pair,
        padding: int,
        dilation: int,
        groups: int,
    ) -> Any:
        filters, _, size, _ = kernel.shape
        matrix = self._hook("kernel", kernel).reshape(groups, filters // groups, -1)
        x, span = _padded(x, (padding, padding), (padding, padding)), dilation * (size - 1) + 1
        windows = sliding_window_view(x, (span, span), (1, 2)).transpose(0, 3, 4, 1, 2)
        windows = windows[:, ::dilation, ::dilation, :: stride[0], :: stride[1]]
        height, width = windows.shape[3:]
        output = np.empty((groups, filters // groups, height * width), np.float32)
        rows = math.ceil(_BAND * height / windows.size)
        for top in range(0, height, rows):
            band = windows[..., top : top + rows, :].reshape(groups, matrix.shape[2], -1)
            np.matmul(matrix, band, out=output[..., top * width : (top + rows) * width])
        output += self._hook("constant", bias).reshape(groups, -1, 1)
        return self._hook("convolved", output.reshape(filters, height, width))

    def pool(
        self,
        x: Any,
        kind: str,
        size: int,
        stride: Pair,
        before: Pair = (0, 0),
        after: Pair = (0, 0),
    ) -> Any:
        def combined(values: Any, function: Any, fill: float) -> Any:
            values = _padded(values, before, after, fill)
            for axis in (1, 2):
                values = reduce(
                    function, np.moveaxis(sliding_window_view(values, size, axis), 3, 0)
                )
            return values[:, :: stride[0], :: stride[1]]

        if kind == "Max":
            return combined(x, np.maximum, -np.inf)
        return combined(x, np.add, 0) / combined(np.ones_like(x[:1]), np.add, 0)

    def global_mean(self, x: Any) -> Any:
        return x.mean((1, 2), keepdims=True)

    def maximum(self, x: Any, axis: int) -> Any:
        return x.max(axis, keepdims=True)

    def upsample(self, x: Any, factor: int) -> Any:
        return x.repeat(factor, 2).repeat(factor, 1)

    def pad(self, x: Any, after: Pair) -> Any:
        return _padded(x, (0, 0), after)

    def slice(self, x: Any, axis: int, start: int, stop: int) -> Any:
        return x.take(range(start, stop), axis)

    def concat(self, parts: Sequence[Any]) -> Any:
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def reshape(self, x: Any, shape: Sequence[int]) -> Any:
        return x.reshape(shape)

    def transpose(self, x: Any, order: Sequence[int]) -> Any:
        return x.transpose(order)
