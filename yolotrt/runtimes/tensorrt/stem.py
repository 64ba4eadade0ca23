"""The first convolution, which our kernel fuses with the letterbox.

With three input channels it suits tensor cores badly, and its output is the network's largest.
TensorRT passes over that three times, and the kernel once.
"""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np

from yolotrt.darknet.activations import ACTIVATIONS
from yolotrt.darknet.layers import Convolutional, Parameters
from yolotrt.darknet.network import Network
from yolotrt.darknet.ops import Ops

_FUNCTIONS = {
    "Add": "({0} + {1})",
    "Mul": "({0} * {1})",
    "Div": "__fdividef({0}, {1})",
    "Relu": "fmaxf({0}, 0.f)",
    "LeakyRelu": "fmaxf({0}, {0} * {alpha}f)",
    "Sigmoid": "__fdividef(1.f, 1.f + __expf(-{0}))",
    "Exp": "__expf({0})",
}
_FUSED = ("linear", "relu", "leaky", "swish", "mish")


class _Expressions:
    """Spells an activation in CUDA."""

    def apply(self, function: str, *operands: str | float, **settings: float) -> str:
        spelt = (x if isinstance(x, str) else f"{x}f" for x in operands)
        return _FUNCTIONS[function].format(*spelt, **settings)


class Stem(NamedTuple):
    kernel: list[list[float]]
    bias: list[float]
    size: int = 1
    stride: int = 1
    padding: int = 0
    activation: str = "linear"
    step: float | None = None
    """The value of one step, if the output is INT8."""

    @classmethod
    def identity(cls, channels: int) -> Stem:
        """The letterbox alone."""
        return cls(np.eye(channels).tolist(), [0.0] * channels)

    @classmethod
    def of(cls, layer: Convolutional, parameters: Parameters, step: float | None) -> Stem:
        kernel, bias = layer.folded(parameters)
        rows = kernel.reshape(len(kernel), -1).tolist()
        geometry = (layer.size, layer.stride[0], layer.padding)
        return cls(rows, bias.tolist(), *geometry, layer.activation, step)

    def expression(self) -> str:
        """The activation of `x`, in the output's unit."""
        value = ACTIVATIONS[self.activation](cast(Ops, _Expressions()), "x")
        return f"{value} * {1 / self.step!r}f" if self.step else value


def fusable(network: Network) -> Convolutional | None:
    """The first layer, if it is a convolution that fits the kernel's registers and tiles."""
    layer = network.layers[0]
    if (
        isinstance(layer, Convolutional)
        and layer.size <= 3
        and layer.stride in ((1, 1), (2, 2))
        and layer.shape.channels <= 64
        and layer.groups == layer.dilation == 1
        and not layer.blur.taps
        and layer.activation in _FUSED
    ):
        return layer
    return None
