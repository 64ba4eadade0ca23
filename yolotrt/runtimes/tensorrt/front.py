"""The first layers of the Darknet-53 family, which our kernels run in FP16 ahead of the engine.

With so few channels on so many cells, their time goes into memory traffic. A kernel keeps what lies
between two convolutions on the chip, and skips the letterbox's margin once it has computed it.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from yolotrt.darknet.layers import Convolutional, Layer, Parameters, Shortcut
from yolotrt.darknet.network import Network
from yolotrt.runtimes.tensorrt.opening import Launch, Opening, expression, is_plain, literal

CAPABILITY = (8, 0)
"""The first with the instructions that front.cu uses."""

_WORD = 16
"""Bytes, or eight FP16 channels."""


class _Form(NamedTuple):
    """A convolution that the kernel takes, and the piece of it that a warp computes at a time."""

    filters: int
    size: int
    stride: int
    m: int
    n: int


class _Tiling(NamedTuple):
    first: _Form
    second: _Form
    rows: int
    columns: int
    threads: int
    resident: int
    """Blocks that a multiprocessor should hold."""
    unroll: int


_OPENING = _Tiling(_Form(32, 3, 1, 1, 2), _Form(64, 3, 2, 2, 4), 8, 16, 128, 4, 3)
_RESIDUAL = _Tiling(_Form(32, 1, 1, 1, 2), _Form(64, 3, 1, 2, 4), 8, 16, 128, 4, 4)


def _fits(layers: Sequence[Layer], tiling: _Tiling) -> bool:
    return all(
        isinstance(layer, Convolutional)
        and is_plain(layer)
        and (layer.shape.channels, layer.size, layer.stride, layer.padding)
        == (form.filters, form.size, (form.stride,) * 2, form.size // 2)
        for layer, form in zip(layers, tiling[:2], strict=False)
    )


def front_end(network: Network, overflowing: Set[int]) -> int | None:
    """The last layer that the kernels can run: the second, or the shortcut of a block after it."""
    layers = network.layers

    def is_closed(length: int) -> bool:
        return length < len(layers) and not any(
            layer.index in overflowing
            if layer.index < length
            else min(layer.sources, default=length) < length - 1
            for layer in layers
        )

    if not (is_closed(2) and _fits(layers, _OPENING)):
        return None
    has_block = (
        is_closed(5)
        and _fits(layers[2:], _RESIDUAL)
        and isinstance(last := layers[4], Shortcut)
        and (last.sources, last.activation) == ((3, 1), "linear")
        and (last.alpha, last.beta, last.mix_length) == (1, 1, 0)
    )
    return 4 if has_block else 1


def _fragments(kernel: Any) -> bytes:
    """The weights as a warp's lanes hold them, with eight neighbouring filters for each lane."""
    filters, channels = kernel.shape[:2]
    taps = np.pad(kernel.transpose(0, 2, 3, 1), [(0, 0)] * 3 + [(0, -channels % 8)])
    matrix = taps.reshape(filters, -1)
    matrix = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % 16)])
    split = matrix.reshape(filters // 32, 4, 2, 2, 2, -1, 2, 4, 2)
    return bytes(split.transpose(5, 0, 2, 1, 4, 7, 3, 6, 8).astype("<f2").tobytes())


def front(
    network: Network, parameters: Parameters, last: int, step: float | None
) -> tuple[Opening, bytes]:
    """Up to the layer that `front_end` gave, with the weights. `step` is that of INT8."""
    lines, kernels, launches, weights = [], [], [], b""
    blocks = [(0, _OPENING), (2, _RESIDUAL)][: (last + 1) // 2]
    for start, tiling in blocks:
        rows, columns, shared = tiling.rows, tiling.columns, 0
        _, height, width = network.shape(start + 1)
        grid = (-(-width // columns), -(-height // rows))
        for index, form in ((start + 1, tiling.second), (start, tiling.first)):
            layer = network.layers[index]
            assert isinstance(layer, Convolutional)
            kernel, bias = layer.folded(parameters)
            words = -(-layer.input.channels // 8)
            down, across = ((side - 1) * form.stride + form.size for side in (rows, columns))
            phase = -(-across // form.stride)
            fields = {
                **form._asdict(),
                "height": layer.shape.height,
                "width": layer.shape.width,
                "rows": rows,
                "columns": columns,
                "threads": tiling.threads,
                "unroll": tiling.unroll,
                "words": words,
                "pitch": words | 1,
                "phase": phase,
                "length": down * phase * form.stride * (words | 1),
                "shortcut": int(tiling is _RESIDUAL),
                "reach": start + 2,
                "bias": len(weights) // _WORD,
                "kernel": (len(weights) + bias.nbytes) // _WORD,
            }
            weights += bias.astype("<f4").tobytes() + _fragments(kernel)
            lines += [
                f"struct Layer{index} {{",
                *(f"    static constexpr int {name} = {n};" for name, n in fields.items()),
                f"    static constexpr float per_step = {literal(1 / (step or 1))};",
                "    static __device__ float activate(float x) {",
                f"        return {expression(layer.activation)};",
                "    }",
                "};",
            ]
            rows, columns, shared = down, across, shared + fields["length"] * _WORD
        output = "Value" if start == blocks[-1][0] else "half"
        kernels.append(
            f"FUSED(front{start}, Layer{start}, Layer{start + 1}, {output}, {tiling.resident})"
        )
        launches.append(Launch(f"front{start}", grid, (tiling.threads, 1), shared))
    lines.append(f"#define KERNELS {' '.join(kernels)}")
    return Opening("front.cu", "\n".join(lines), launches), weights
