"""Where Q/DQ goes, so that TensorRT keeps tensors in INT8 from one convolution to the next.

Every input of an INT8 layer is rounded, the shortcuts' too, so each convolution fuses with its
activation and writes INT8. Layers that only move values share one step with their sources.
"""

from __future__ import annotations

from yolotrt.darknet.layers import (
    INPUT,
    Convolutional,
    Dropout,
    Head,
    Layer,
    MaxPool,
    Route,
    Shortcut,
    Upsample,
)
from yolotrt.darknet.network import Network
from yolotrt.darknet.precision import Scales
from yolotrt.export.ops import INT8_LIMIT


def quantizable(network: Network) -> list[int]:
    """The convolutions that may be INT8: all but those on the picture and those before a head."""
    return [
        layer.index
        for layer in network.layers
        if isinstance(layer, Convolutional)
        and INPUT not in layer.sources
        and not any(isinstance(reader, Head) for reader in network.readers(layer.index))
    ]


def _only_moves(layer: Layer) -> bool:
    if isinstance(layer, Upsample):
        return layer.stride > 0 and layer.scale == 1
    return isinstance(layer, Route | MaxPool | Dropout)


def place(network: Network, scales: Scales) -> tuple[set[int], dict[int, float]]:
    """The layers that run in INT8, and the step of each output that is rounded for them."""
    layers = set(quantizable(network)) - scales.kept
    rounded: set[int] = set()
    for layer in reversed(network.layers):
        follows = _only_moves(layer) or isinstance(layer, Shortcut)
        if follows and layer.index in rounded and INPUT not in layer.sources:
            layers.add(layer.index)
        if layer.index in layers:
            rounded.update(layer.sources)

    ranges = {index: scales.ranges[index] for index in rounded}
    movers = [layer for layer in network.layers if layer.index in layers and _only_moves(layer)]
    for layer in movers:
        ranges[layer.index] = max(ranges[source] for source in layer.sources)
    for layer in reversed(movers):
        for source in layer.sources:
            if len(network.readers(source)) == 1:  # so it can write straight into a route
                ranges[source] = ranges[layer.index]
    return layers, {index: max(peak, 1e-6) / INT8_LIMIT for index, peak in ranges.items()}
