"""The first layers of the Darknet-53 family, which our kernels run in FP16 ahead of the engine.

With so few channels on so many cells, their time goes into memory traffic. A kernel keeps what lies
between two convolutions on the chip, and skips the letterbox's margin once it has computed it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from yolotrt.darknet.layers import Convolutional, Layer, Parameters, Shortcut
from yolotrt.darknet.network import Network
from yolotrt.runtimes.gpu.preprocessing import Launch, Preprocessing, expression, is_plain, literal

CAPABILITY = (8, 0)
"""The first with the instructions that fused_stem.cu uses."""

_WORD = 16
"""Bytes, or eight FP16 channels."""


class _Form(NamedTuple):
    """A convolution, of which a warp computes 16 `m` cells and 16 `n` filters at a time."""

    filters: int
    size: int
    stride: int
    m: int
    n: int


class _Block(NamedTuple):
    """The layers of one kernel, and the tile of their output that a thread block makes."""

    forms: tuple[_Form, ...]
    shortcut: bool
    rows: int
    columns: int
    threads: int
    resident: int
    """Thread blocks that a multiprocessor should hold."""

    @property
    def length(self) -> int:
        return len(self.forms) + self.shortcut


_WIDE = _Block((_Form(64, 1, 1, 1, 2), _Form(128, 3, 1, 5, 2)), True, 10, 8, 128, 4)
_BLOCKS = (
    _Block((_Form(32, 3, 1, 1, 2), _Form(64, 3, 2, 2, 4)), False, 8, 16, 128, 4),
    _Block((_Form(32, 1, 1, 1, 2), _Form(64, 3, 1, 4, 2)), True, 8, 16, 128, 4),
    _Block((_Form(128, 3, 2, 4, 2),), False, 8, 8, 128, 4),
    _WIDE,
    _WIDE,
)


def _fits(layers: Sequence[Layer], block: _Block) -> bool:
    last = layers[-1]
    return all(
        isinstance(layer, Convolutional)
        and is_plain(layer)
        and (layer.shape.channels, layer.size, layer.stride, layer.padding)
        == (form.filters, form.size, (form.stride,) * 2, form.size // 2)
        for layer, form in zip(layers, block.forms, strict=False)
    ) and (
        not block.shortcut
        or (
            isinstance(last, Shortcut)
            and (last.sources, last.activation) == ((last.index - 1, last.index - 3), "linear")
            and (last.alpha, last.beta, last.mix_length) == (1, 1, 0)
        )
    )


def fused_stem_end(network: Network, overflowing: Set[int]) -> int | None:
    """The last layer that the kernels can run, if there is one."""
    layers, end = network.layers, None
    for block in _BLOCKS:
        first = 0 if end is None else end + 1
        own, later = layers[first : first + block.length], layers[first + block.length :]
        if (
            not (later and _fits(own, block))
            or any(layer.index in overflowing for layer in own)
            or any(source < own[-1].index for layer in later for source in layer.sources)
        ):
            break
        end = own[-1].index
    return end


def _fragments(kernel: Any) -> bytes:
    """The weights as a warp's lanes hold them, with eight neighbouring filters for each lane."""
    filters, channels = kernel.shape[:2]
    taps = np.pad(kernel.transpose(0, 2, 3, 1), [(0, 0)] * 3 + [(0, -channels % 8)])
    matrix = taps.reshape(filters, -1)
    matrix = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % 16)])
    split = matrix.reshape(filters // 32, 4, 2, 2, 2, -1, 2, 4, 2)
    return bytes(split.transpose(5, 0, 2, 1, 4, 7, 3, 6, 8).astype("<f2").tobytes())


def _tile(layer: Convolutional, form: _Form, rows: int, columns: int) -> dict[str, int]:
    """The input that so many rows and columns of a layer need, as it lies in shared memory."""
    words = -(-layer.input.channels // 8)
    down, across = ((side - 1) * form.stride + form.size for side in (rows, columns))
    phase, pitch = -(-across // form.stride), words | 1
    return {
        **form._asdict(),
        "rows": rows,
        "columns": columns,
        "down": down,
        "across": across,
        "height": layer.input.height,
        "width": layer.input.width,
        "words": words,
        "pitch": pitch,
        "phase": phase,
        "length": down * phase * form.stride * pitch,
    }


def _struct(name: str, fields: dict[str, int], member: str) -> str:
    constants = "".join(f"static constexpr int {key} = {int(n)}; " for key, n in fields.items())
    return f"struct {name} {{ {constants}{member} }};"


def fused_stem(
    network: Network, parameters: Parameters, last: int, scale: float | None
) -> tuple[Preprocessing, bytes]:
    """Up to the layer that `fused_stem_end` gave, with the weights. `scale` is that of INT8."""
    lines, kernels, launches, weights = [], [], [], b""
    # An output cell depends on the input within `reach` of `stride` times its position.
    first, stride, reach = 0, 1, 0
    for block in _BLOCKS:
        if first > last:
            break
        for form in block.forms:
            stride, reach = stride * form.stride, reach + form.size // 2 * stride
        rows, columns, shared = block.rows, block.columns, 0
        for index, form in reversed(list(enumerate(block.forms, first))):
            layer = network.layers[index]
            assert isinstance(layer, Convolutional)
            kernel, bias = layer.folded(parameters)
            if index == 0:  # rounding the picture costs as much accuracy as all the other layers
                kernel = np.hstack([kernel, kernel])
            tile, start = _tile(layer, form, rows, columns), len(weights) // _WORD
            places = {"bias": start, "kernel": start + bias.nbytes // _WORD}
            weights += bias.astype("<f4").tobytes() + _fragments(kernel)
            value = expression(layer.activation)
            activate = f"static __device__ float activate(float x) {{ return {value}; }}"
            lines.append(_struct(f"Layer{index}", tile | places, activate))
            rows, columns, shared = tile["down"], tile["across"], shared + tile["length"] * _WORD

        end = first + block.length - 1
        _, height, width = shape = network.shape(end)
        fields = {
            "paired": len(block.forms) - 1,
            "reads_picture": first == 0,
            "shortcut": block.shortcut,
        }
        fields |= {"height": height, "width": width, "stride": stride, "reach": reach}
        fields |= {"threads": block.threads, "resident": block.resident}
        types = (
            f"typedef Layer{first} A; typedef Layer{first + len(block.forms) - 1} B;"
            f" typedef {'Value' if end == last else 'half'} Output;"
            f" static constexpr float inverse_scale = {literal(1 / (scale or 1))};"
        )
        lines.append(_struct(f"Block{first}", fields, types))
        kernels.append(f"FUSED(stem{first}, Block{first})")
        grid, size = (-(-width // block.columns), -(-height // block.rows)), 2 * math.prod(shape)
        launches.append(Launch(f"stem{first}", grid, (block.threads, 1), shared, size))
        first = end + 1
    lines.append(f"#define KERNELS {' '.join(kernels)}")
    return Preprocessing("tensorrt/fused_stem.cu", "\n".join(lines), launches), weights
