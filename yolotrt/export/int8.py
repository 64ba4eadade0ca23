"""Where Q/DQ goes, so that TensorRT keeps tensors in INT8 from one convolution to the next.

A 1x1 convolution fuses with its activation. A larger one is quantized before it, because TensorRT's
fused INT8 kernels for those are slower than FP16; the activation then fuses with any shortcut that
follows. Layers that only move values share one scale with their sources.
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
from yolotrt.export.graph import Formats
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


def _activates_apart(layer: Layer) -> bool:
    """These activations about keep positive values, so one scale serves before and after."""
    return (
        isinstance(layer, Convolutional)
        and layer.size > 1
        and layer.activation in ("leaky", "mish", "swish")
        and not layer.blur.taps
    )


def place(network: Network, scales: Scales) -> Formats:
    """The layers that run in INT8, and what is quantized for them."""
    layers = set(quantizable(network)) - scales.kept
    quantized: set[int] = set()
    for layer in reversed(network.layers):
        follows = _only_moves(layer) or isinstance(layer, Shortcut)
        if follows and layer.index in quantized and INPUT not in layer.sources:
            layers.add(layer.index)
        if layer.index in layers:
            quantized.update(layer.sources)

    ranges = {index: scales.ranges[index] for index in quantized}
    movers = [layer for layer in network.layers if layer.index in layers and _only_moves(layer)]
    for layer in movers:
        ranges[layer.index] = max(ranges[source] for source in layer.sources)
    for layer in reversed(movers):
        for source in layer.sources:
            if len(network.readers(source)) == 1:  # so it can write straight into a route
                ranges[source] = ranges[layer.index]
    tensor_scales = {index: max(peak, 1e-6) / INT8_LIMIT for index, peak in ranges.items()}
    early = {i: tensor_scales[i] for i in layers & quantized if _activates_apart(network.layers[i])}
    for index in early:
        if all(isinstance(reader, Shortcut) for reader in network.readers(index)):
            del tensor_scales[index]
    return Formats(int8=layers, scales=tensor_scales, early=early)
