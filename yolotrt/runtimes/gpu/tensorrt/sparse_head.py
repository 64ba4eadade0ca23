"""The 1x1 convolutions before the heads, which our kernels apply in place of the engine.

Few rows pass the threshold, so only objectness is computed for all of them.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolotrt.darknet.layers import Convolutional, Parameters
from yolotrt.darknet.network import Network
from yolotrt.runtimes.gpu.preprocessing import expression, is_plain

_MOST_ANCHORS = 8
_MOST_VALUES = 4096
"""In a cell and in a row, which share a block's memory."""


class SparseHead(NamedTuple):
    network: Network
    """Without the activation of the layers in `outputs`, as TensorRT is faster without it."""
    outputs: list[int]
    activation: str
    """In CUDA."""
    weights: list[bytes]
    """For each head, its kernel and then its biases."""


def sparse_head(network: Network, parameters: Parameters, start: int) -> SparseHead | None:
    """If every head follows a linear 1x1 convolution, and that another after layer `start`."""
    layers, outputs, weights = list(network.layers), [], []
    for head in network.heads:
        if (index := head.index - 2) <= start:
            return None
        before, last = layers[index : head.index]
        if not (
            isinstance(before, Convolutional)
            and isinstance(last, Convolutional)
            and is_plain(before)
            and is_plain(last)
            and (last.size, last.stride, last.padding, last.activation) == (1, (1, 1), 0, "linear")
            and (network.readers(index), network.readers(last.index)) == ([last], [head])
            and before.shape.channels % 8 == 0
            and len(head.anchors) <= _MOST_ANCHORS
            and max(before.shape.channels, last.shape.channels // len(head.anchors)) <= _MOST_VALUES
        ):
            return None
        layers[index] = before.unactivated()
        kernel, bias = last.folded(parameters)
        padding = np.zeros(-len(bias) % 4)  # keeps what follows aligned
        weights.append(np.concatenate([kernel.ravel(), bias, padding]).astype("<f4").tobytes())
        outputs.append(index)
    activation, *others = {network.layers[index].activation for index in outputs}
    if others:
        return None
    return SparseHead(
        replace(network, layers=tuple(layers)), outputs, expression(activation), weights
    )
