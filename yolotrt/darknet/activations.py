"""Darknet's elementwise activations."""

from __future__ import annotations

from collections.abc import Callable

from yolotrt.darknet.cfg import Section
from yolotrt.darknet.ops import Ops, Tensor
from yolotrt.darknet.unsupported import refusal


def _affine(ops: Ops, x: Tensor, scale: float, offset: float) -> Tensor:
    return ops.apply("Add", ops.apply("Mul", x, scale), offset)


def _tilted(ops: Ops, curve: Tensor, x: Tensor, slope: float) -> Tensor:
    return ops.apply("Add", curve, ops.apply("Mul", x, slope))


def _stair(ops: Ops, x: Tensor) -> Tensor:
    step = ops.apply("Floor", ops.apply("Mul", x, 0.5))
    rise = ops.apply("Relu", ops.apply("Sub", x, _affine(ops, step, 2.0, 1.0)))
    return ops.apply("Add", step, rise)


def _mish(ops: Ops, x: Tensor) -> Tensor:
    """x * tanh(softplus(x)), in a form that no cancellation or overflow harms."""
    e = ops.apply("Exp", x)
    n = ops.apply("Mul", e, ops.apply("Add", e, 2.0))
    return ops.apply("Div", x, ops.apply("Add", ops.apply("Div", 2.0, n), 1.0))


def _gelu(ops: Ops, x: Tensor) -> Tensor:
    cubic = ops.apply("Mul", x, _affine(ops, ops.apply("Mul", x, x), 0.035677, 0.797885))
    return ops.apply("Mul", x, _affine(ops, ops.apply("Tanh", cubic), 0.5, 0.5))


_SHARED: dict[str, Callable[[Ops, Tensor], Tensor]] = {
    "linear": lambda ops, x: x,
    "relu": lambda ops, x: ops.apply("Relu", x),
    "leaky": lambda ops, x: ops.apply("LeakyRelu", x, alpha=0.1),
    "relie": lambda ops, x: ops.apply("LeakyRelu", x, alpha=0.01),
    "logistic": lambda ops, x: ops.apply("Sigmoid", x),
    "tanh": lambda ops, x: ops.apply("Tanh", x),
    "elu": lambda ops, x: ops.apply("Elu", x, alpha=1.0),
    "selu": lambda ops, x: ops.apply("Selu", x, alpha=1.6732, gamma=1.0507),
    "ramp": lambda ops, x: _tilted(ops, ops.apply("Relu", x), x, 0.1),
    "loggy": lambda ops, x: _affine(ops, ops.apply("Sigmoid", x), 2.0, -1.0),
    "hardtan": lambda ops, x: ops.clip(x, -1, 1),
    "lhtan": lambda ops, x: _tilted(ops, ops.apply("Mul", ops.clip(x, 0, 1), 0.999), x, 0.001),
    "plse": lambda ops, x: _tilted(ops, _affine(ops, ops.clip(x, -4, 4), 0.115, 0.5), x, 0.01),
    "stair": _stair,
}
ACTIVATIONS: dict[str, Callable[[Ops, Tensor], Tensor]] = {
    **_SHARED,
    "swish": lambda ops, x: ops.apply("Mul", x, ops.apply("Sigmoid", x)),
    "mish": _mish,
    "hard_mish": lambda ops, x: ops.apply("Mul", x, ops.clip(_affine(ops, x, 0.5, 1.0), 0, 1)),
    "gelu": _gelu,
    "relu6": lambda ops, x: ops.clip(x, 0, 6),
    "revleaky": _SHARED["leaky"],
}


def read_activation(section: Section, default: str) -> str:
    entry = section.entry("activation")
    if entry and entry.value.startswith("normalize_channels"):
        section.fault(refusal("activation=normalize_channels"), "activation", sizes=False)
    name = section.choice("activation", ACTIVATIONS, default, unknown="relu")
    section.needs("alexeyab", "activation", when=name not in _SHARED)
    return name
