"""Weights for any network, made from a seed, that behave enough like trained ones to test with.

Plain random weights die out or blow up with depth, and their objectness hardly depends on the
picture. Here, without running the network:

- Each kernel sums to zero over its input channels and over its window, so that it passes on only
  contrast. Flat areas and the letterbox's padding then detect nothing.
- Each is scaled by its input's variance, which is tracked from layer to layer. A rectifier works
  above its knee, where it cuts large signals more than small ones, so what the estimate or the
  picture gets wrong shrinks with depth.
- A head's logits are then about normal with a known spread, and its biases let a set number pass.

Golden files hold the hash of these bytes, so they must never change. That is why the random
numbers are SHAKE-128's, array sums are of integers, array arithmetic is only what IEEE 754 fixes,
and whatever went through the C library's functions is rounded coarsely.
"""

from __future__ import annotations

import hashlib
import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolotrt import files
from yolotrt.darknet.layers import INPUT, Convolutional, Head, Layer, MaxPool, Route, Shortcut
from yolotrt.darknet.network import Network
from yolotrt.darknet.weights import ALEXEYAB_VERSION

Doubles = NDArray[np.float64]

_LEAST_VARIANCE = 1e-4
_ABOVE_KNEE = 1.5
_OBJECTS = 8
_POOLED_VARIANCE = 0.57
_NORMAL = NormalDist()
_QUANTILES = [_NORMAL.inv_cdf((step + 0.5) / 64) for step in range(64)]


def _logistic(x: float) -> float:
    return (1 + math.tanh(x / 2)) / 2


# Near enough to estimate a variance. Any other activation is taken for a leaky rectifier.
_CENTRED: dict[str, Callable[[float], float]] = {
    "linear": lambda x: x,
    "logistic": _logistic,
    "loggy": lambda x: math.tanh(x / 2),
    "tanh": math.tanh,
    "hardtan": lambda x: min(max(x, -1), 1),
    "lhtan": lambda x: min(max(x, 0), 1),
    "plse": lambda x: min(max(x / 8 + 0.5, 0), 1),
    "stair": lambda x: x / 2,
}
_RECTIFIERS: dict[str, Callable[[float], float]] = {
    "swish": lambda x: x * _logistic(x),
    "mish": lambda x: x * math.tanh(math.log1p(math.exp(min(x, 30)))),
    "gelu": lambda x: x * _NORMAL.cdf(x),
    "ramp": lambda x: max(x, 0) + x / 10,
}


@dataclass(frozen=True)
class _Signal:
    """The expected statistics of a layer's output."""

    mean: float
    variance: float
    run: int
    """Channels share their mean in runs of this many. The picture's, which do not, have 0."""

    def through(self, activation: str) -> _Signal:
        function = {**_CENTRED, **_RECTIFIERS}.get(activation, lambda x: max(x, x / 10))
        values = [function(self.mean + z * math.sqrt(self.variance)) for z in _QUANTILES]
        mean = math.fsum(values) / len(values)
        variance = math.fsum((value - mean) ** 2 for value in values) / len(values)
        return _Signal(round(mean, 4), max(round(variance, 4), _LEAST_VARIANCE), self.run)


_PICTURE = _Signal(mean=0.5, variance=0.0016, run=0)


def write_weights(
    network: Network, path: files.PathLike, seed: int = 0, fork: str = "pjreddie"
) -> None:
    """Write a weights file, with the header that `fork` writes.

    The number of detections suits the network's size, so the bytes depend on that too.
    """
    with files.writing(path) as file:
        file.write(struct.pack("<3iQ", *(ALEXEYAB_VERSION if fork == "alexeyab" else (0, 2, 0)), 0))
        for array in _arrays(network, seed, fork):
            file.write(array.astype("<f4").tobytes())


def _arrays(network: Network, seed: int, fork: str) -> Iterator[NDArray[Any]]:
    signals = {INPUT: _PICTURE}
    heads = {head.sources[0]: head for head in network.heads}
    for layer in network.layers:
        shapes, key = layer.arrays(fork), f"{seed}/{layer.index}"
        sources = [signals[index] for index in layer.sources]
        if layer.kind in ("convolutional", "batchnorm"):
            channels = layer.shape.channels
            centre = 0.0 if layer.activation in _CENTRED else _ABOVE_KNEE
            signal = _Signal(centre, 1.0, channels)
            means = centre + _uniform(f"{key}/centre", channels, -0.1, 0.1)
            deviations = _uniform(f"{key}/deviation", channels, 0.9, 1.1)
            if layer.index in heads:
                means, deviations = _logits(network, heads[layer.index])
            arrays = _affine(key, shapes, sources[0], means, deviations)
            if "kernel" in arrays and isinstance(layer, Convolutional) and layer.flipped:
                arrays["kernel"] = arrays["kernel"].T
        else:
            signal = _combined(layer, sources)
            arrays = {name: _uniform(key, math.prod(shapes[name]), 0.5, 1.5) for name in shapes}
        signals[layer.index] = signal.through(layer.activation)
        yield from (arrays[name] for name in shapes)


def _combined(layer: Layer, sources: list[_Signal]) -> _Signal:
    """The signal after a layer that has no kernel, before its activation."""
    first = sources[0]
    run = math.gcd(layer.shape.channels, *(source.run for source in sources))
    means, variances = [s.mean for s in sources], [s.variance for s in sources]
    if isinstance(layer, Route):
        shares = [width / layer.shape.channels for width in layer.widths]
        return _Signal(_dot(shares, means), _dot(shares, variances), math.gcd(run, *layer.widths))
    if isinstance(layer, Shortcut):
        share = 1 / len(sources) if layer.mix_length else 1
        return _Signal(math.fsum(means) * share, math.fsum(variances) * share * share, run)
    if isinstance(layer, MaxPool):
        mean = first.mean + math.sqrt(first.variance)
        return _Signal(mean, first.variance * _POOLED_VARIANCE, run)
    if layer.kind in ("scale_channels", "sam"):
        mean, power = math.prod(means), math.prod(s.mean * s.mean + s.variance for s in sources)
        return _Signal(mean, max(power - mean * mean, _LEAST_VARIANCE), run)
    return replace(first, run=run)


def _logits(network: Network, head: Head) -> tuple[Doubles, Doubles]:
    """The mean and deviation of each channel that a head reads."""
    rows = sum(other.spec().rows for other in network.heads)
    box = [(0.0, 1.0)] * 2 + [(0.0, 0.3)] * 2
    if head.box_length == 8:  # each is followed by its uncertainty
        box = [channel for coordinate in box for channel in (coordinate, (-3.0, 0.5))]
    objectness = _passing(min(_OBJECTS / rows, 0.2), 5.0)
    classes = [_passing(0.8 / head.classes, 4.0)] * head.classes
    means, deviations = np.array([*box, objectness, *classes] * len(head.anchors)).T
    return means, deviations


def _passing(share: float, deviation: float) -> tuple[float, float]:
    """A normal distribution of which `share` is above zero."""
    return round(_NORMAL.inv_cdf(share) * deviation, 2), deviation


def _affine(
    key: str,
    shapes: dict[str, tuple[int, ...]],
    source: _Signal,
    means: Doubles,
    deviations: Doubles,
) -> dict[str, NDArray[Any]]:
    """A kernel, batch norm and bias that give each channel the wanted mean and deviation."""
    if not shapes:  # the layer shares another's weights
        return {}
    count = len(means)
    arrays: dict[str, NDArray[Any]] = {}
    gain = deviations / math.sqrt(source.variance)
    response, norm = np.ones(count), np.ones(count)
    if "variance" in shapes:
        arrays["mean"] = _uniform(f"{key}/mean", count, -0.5, 0.5)
        arrays["variance"] = _uniform(f"{key}/variance", count, 0.5, 2.0)
        scale = _uniform(f"{key}/scale", count, 0.7, 1.4) if "kernel" in shapes else gain
        arrays["scale"] = scale
        norm = scale / np.sqrt(arrays["variance"])
    if "kernel" in shapes:
        kernel = _kernel(f"{key}/kernel", shapes["kernel"], source.run)
        power = np.einsum("ij,ij->i", kernel, kernel, dtype=np.int64)
        factor = gain / norm / np.sqrt(np.maximum(power, 1))
        arrays["kernel"] = kernel.astype(np.float32) * factor.astype(np.float32)[:, None]
        response = kernel.sum(axis=1, dtype=np.int64) * factor
    elif "bias" not in shapes:
        arrays["mean"] = source.mean - means / norm
        return arrays
    arrays["bias"] = means - (response * source.mean - arrays.get("mean", 0.0)) * norm
    return arrays


def _kernel(key: str, shape: tuple[int, ...], run: int) -> NDArray[np.int32]:
    """Integers, a row a filter, that sum to zero over the window and each `run` of channels."""
    filters, channels = shape[:2]
    kernel = _integers(key, math.prod(shape)).reshape(filters, channels, -1)
    if run and channels > 1:
        shared = math.gcd(run, channels)
        runs = kernel.reshape(-1, shared if shared > 1 else channels, kernel.shape[2])
        runs -= runs.sum(axis=1, keepdims=True, dtype=np.int64) // runs.shape[1]
    if kernel.shape[2] > 1:
        kernel -= (np.einsum("ijk->ij", kernel) // kernel.shape[2])[:, :, None]
    return kernel.reshape(filters, -1)


def _integers(key: str, count: int) -> NDArray[np.int32]:
    return np.frombuffer(hashlib.shake_128(key.encode()).digest(2 * count), "<i2").astype(np.int32)


def _uniform(key: str, count: int, low: float, high: float) -> Doubles:
    return (_integers(key, count) / 65536 + 0.5) * (high - low) + low


def _dot(weights: list[float], values: list[float]) -> float:
    return math.fsum(weight * value for weight, value in zip(weights, values, strict=True))
