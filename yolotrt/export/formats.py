"""Chooses each layer's number format, keeping in float32 those that would overflow FP16."""

from __future__ import annotations

import logging
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from yolotrt.darknet.forward import Role, forward
from yolotrt.darknet.layers import INPUT, Head, Parameters
from yolotrt.darknet.model import Model
from yolotrt.darknet.network import Network
from yolotrt.darknet.ops import Array
from yolotrt.darknet.precision import Precision
from yolotrt.export.graph import Formats
from yolotrt.export.int8 import place

_HALF_MAX = float(np.finfo(np.float16).max)
_HALF_LEAST = float(np.finfo(np.float16).smallest_normal)
_HEADROOM = 8
"""How far a real picture may drive a layer beyond what the probe did."""
_UNFIT: WeakKeyDictionary[Model, set[int]] = WeakKeyDictionary()

log = logging.getLogger("yolotrt")


def choose_formats(model: Model, parameters: Parameters, precision: Precision) -> Formats:
    """`parameters` are the model's, which the caller has read already."""
    if precision.name == "fp32":
        return Formats()
    network = model.network
    if model not in _UNFIT:
        _UNFIT[model] = _overflowing(network, parameters)
        if listed := ", ".join(map(str, sorted(_UNFIT[model]))):
            log.warning(
                "These layers do not fit FP16; unless INT8, they stay in float32: %s", listed
            )
    placed = place(network, precision.scales) if precision.scales else Formats()
    narrow = {layer.index for layer in network.layers if not isinstance(layer, Head)}
    return replace(placed, half=narrow - _UNFIT[model] - placed.int8, unfit=_UNFIT[model])


def _overflowing(network: Network, parameters: Parameters) -> set[int]:
    """The layers with weights, or values on a probe, outside FP16's range, and their readers."""
    layers, large = set(), set()

    def watch(index: int, role: Role, values: Array) -> Array:
        peak = max(values.max(), -values.min())
        if role in ("kernel", "constant"):
            if peak > _HALF_MAX:
                layers.add(index)
        elif index != INPUT and peak and not _HALF_LEAST * _HEADROOM < peak < _HALF_MAX / _HEADROOM:
            large.add(index)
        return values

    forward(network, parameters, _probe(network), watch)
    for layer in network.layers:
        if large.intersection(layer.sources):
            layers.add(layer.index)
            if not layer.arrays():  # with no weights to rescale them, it passes them on
                large.add(layer.index)
    return (layers | large) - {head.index for head in network.heads}


def _probe(network: Network) -> Array:
    """Saturated colours in blocks, from single pixels at the top to large fields at the bottom."""
    channels, height, width = network.input
    noise = np.random.default_rng(0).integers(0, 2, (channels, height, width)).astype(np.float32)
    rows, columns = np.arange(height)[:, None], np.arange(width)
    block = 4 ** (4 * rows // height)
    return noise[:, rows - rows % block, columns - columns % block]
