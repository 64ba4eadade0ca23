"""The kernels that take a picture to the engine's input, as a build describes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from yolotrt.darknet.activations import ACTIVATIONS
from yolotrt.darknet.layers import Convolutional
from yolotrt.darknet.ops import Ops

_FUNCTIONS = {
    "Add": "({0} + {1})",
    "Mul": "({0} * {1})",
    "Div": "__fdividef({0}, {1})",
    "Relu": "fmaxf({0}, 0.f)",
    "LeakyRelu": "fmaxf({0}, {0} * {alpha}f)",
    "Sigmoid": "__fdividef(1.f, 1.f + __expf(-{0}))",
    "Exp": "__expf({0})",
    "Sub": "({0} - {1})",
    "Floor": "floorf({0})",
    "Tanh": "tanhf({0})",
    "Elu": "({0} > 0 ? {0} : {alpha}f * expm1f({0}))",
    "Selu": "({gamma}f * ({0} > 0 ? {0} : {alpha}f * expm1f({0})))",
}
_SPELT = ("linear", "relu", "leaky", "swish", "mish")


class Launch(NamedTuple):
    kernel: str
    blocks: Sequence[int]
    """Across and down one picture."""
    threads: Sequence[int]
    shared: int = 0
    """Bytes of dynamic shared memory."""
    size: int = 0
    """Bytes of output for a picture, if another of these kernels reads it."""


class Preprocessing(NamedTuple):
    file: str
    definitions: str
    """The CUDA text that goes before the file's."""
    launches: Sequence[Launch]


class _Expressions:
    def apply(self, function: str, *operands: str | float, **settings: float) -> str:
        spelt = (x if isinstance(x, str) else f"{x}f" for x in operands)
        return _FUNCTIONS[function].format(*spelt, **settings)

    def clip(self, x: str, low: float, high: float) -> str:
        return f"fminf(fmaxf({x}, {low:.1f}f), {high:.1f}f)"


def expression(activation: str) -> str:
    """The activation of `x`, in CUDA."""
    return ACTIVATIONS[activation](cast(Ops, _Expressions()), "x")


def is_plain(layer: Convolutional) -> bool:
    """Whether it has nothing that our kernels lack."""
    return (
        layer.groups == layer.dilation == 1 and not layer.blur.taps and layer.activation in _SPELT
    )


def literal(values: Any) -> str:
    """A number, or nested lists of them, in CUDA."""
    if isinstance(values, list | tuple):
        return "{" + ", ".join(map(literal, values)) + "}"
    return f"{values!r}f" if isinstance(values, float) else str(int(values))


def macros(**values: Any) -> list[str]:
    return [f"#define {name} {literal(value)}" for name, value in values.items()]
