"""The first convolution, which our kernel fuses with the letterbox, in float32.

With three input channels it suits tensor cores badly, and its output is the network's largest.
TensorRT passes over that three times, and the kernel once.
"""

from __future__ import annotations

import numpy as np

from yolotrt.darknet.layers import INPUT, Convolutional, Parameters
from yolotrt.darknet.network import Network
from yolotrt.runtimes.gpu.preprocessing import (
    Launch,
    Preprocessing,
    expression,
    is_plain,
    literal,
    macros,
)


def has_stem(network: Network) -> bool:
    """Whether the first layer is a convolution that fits the kernel's registers and tiles."""
    layer = network.layers[0]
    return (
        isinstance(layer, Convolutional)
        and is_plain(layer)
        and layer.size <= 3
        and layer.stride in ((1, 1), (2, 2))
        and layer.shape.channels <= 64
    )


def stem(network: Network, parameters: Parameters, last: int, scale: float | None) -> Preprocessing:
    """Up to layer 0, or the letterbox alone if `last` is the input. `scale` is that of INT8."""
    filters, height, width = network.shape(last)
    kernel, bias = np.eye(filters, dtype=np.float32), np.zeros(filters, np.float32)
    size, stride, padding, value = 1, 1, 0, "x"
    if last != INPUT and isinstance(layer := network.layers[last], Convolutional):
        kernel, bias = layer.folded(parameters)
        size, stride, padding = layer.size, layer.stride[0], layer.padding
        value = expression(layer.activation)
    rows = kernel.reshape(filters, -1)
    lines = [
        *macros(SIZE=size, STRIDE=stride, PADDING=padding),
        *macros(FILTERS=filters, OUT_HEIGHT=height, OUT_WIDTH=width),
        f"#define ACTIVATION {value}" + (f" * {literal(1 / scale)}" if scale else ""),
        f"__device__ constexpr float KERNEL[][{rows.shape[1]}] = {literal(rows.tolist())};",
        f"__device__ constexpr float BIAS[] = {literal(bias.tolist())};",
    ]
    launch = Launch("stem", (-(-width // 32), -(-height // 8)), (32, 8))
    return Preprocessing("stem.cu", "\n".join(lines), [launch])
