"""The CPU runtime with Winograd's method for the wide 3x3 convolutions, which OpenCV also uses.

The method turns each tile of the input into as many numbers as it has cells, multiplies each of
them by a matrix of its own, and turns the products into a tile of the output. That takes about a
third of the multiplications. It rounds a little more, so the ordinary CPU runtime, which the
others are checked against, does without it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from yolotrt.darknet.layers import INPUT, Shape
from yolotrt.darknet.model import Model
from yolotrt.darknet.ops import Array, Tensor
from yolotrt.export.graph import Formats, LayerGraph, tensor_name
from yolotrt.export.ops import DEFAULT_OPSET, OnnxOps, declare
from yolotrt.runtimes.cpu import CpuRuntime

_LEAST_CHANNEL_PAIRS = 64 * 128
"""In narrower layers, rearranging the tiles takes longer than the multiplications it saves."""
_SAME_SIZE = {"stride": (1, 1), "padding": 1, "dilation": 1, "groups": 1}
_POINTS = (0, 1, -1, 2, -0.5)
"""Where the polynomials are evaluated. Small numbers keep the rounding small."""


def winograd_runtime(model: Model) -> CpuRuntime:
    network, ops = model.network, _WinogradOps(DEFAULT_OPSET)
    heads, source = [head.index for head in network.heads], tensor_name(INPUT)
    graph = LayerGraph(ops, model.parameters, Formats(), source)
    for layer in network.needed_for(heads):
        ops.input = layer.input
        graph.add(layer, named=layer.index in heads)
    ops.graph.name = "darknet"
    ops.graph.input.append(declare(source, np.float32, [1, *network.input]))
    ops.graph.output.extend(
        declare(tensor_name(i), np.float32, [1, *network.shape(i)]) for i in heads
    )
    return CpuRuntime(model.spec, {"model.onnx": ops.model.SerializeToString()}, 0, None)


class _WinogradOps(OnnxOps):
    input: Shape
    """That of the layer being added."""

    def convolve(self, x: Tensor, kernel: Array, bias: Array, **geometry: Any) -> Tensor:
        filters, channels, size, _ = kernel.shape
        if size != 3 or geometry != _SAME_SIZE or filters * channels < _LEAST_CHANNEL_PAIRS:
            return super().convolve(x, kernel, bias, **geometry)
        _, height, width = self.input
        side = 3 if height * width < 256 else 4  # large tiles would mostly overhang a small input
        forward, of_kernel, back = _transforms(side)
        gather, scatter = _tiling(height, width, side)
        cells, tiles = gather.shape

        pixels = self._shaped(self.node("Transpose", x, perm=[0, 2, 3, 1]), -1, channels)
        padded = self.node("Concat", pixels, self.constant(np.zeros((1, channels))), axis=0)
        tiled = self._shaped(
            self.node("Gather", padded, self.constant(gather, np.int64)), cells, -1
        )
        spectrum = self._shaped(self.node("MatMul", self.constant(forward), tiled), -1, channels)

        # ONNX Runtime packs a matrix ahead of time only if it has two axes, so each is a node.
        parts = [f"{spectrum}/{cell}" for cell in range(cells)]
        self.graph.node.append(onnx.helper.make_node("Split", [spectrum], parts))
        matrices = (of_kernel @ kernel.reshape(filters, channels, 9).T.reshape(9, -1)).reshape(
            cells, channels, filters
        )
        products = [
            self.node("MatMul", part, self.constant(matrix))
            for part, matrix in zip(parts, matrices, strict=True)
        ]
        joined = self._shaped(self.node("Concat", *products, axis=0), cells, tiles * filters)

        outputs = self._shaped(self.node("MatMul", self.constant(back), joined), -1, filters)
        placed = self.node("Gather", outputs, self.constant(scatter[None], np.int64))
        return self.node(
            "Transpose", self.node("Add", placed, self.constant(bias)), perm=[0, 3, 1, 2]
        )

    def _shaped(self, x: Tensor, *shape: int) -> Tensor:
        return self.node("Reshape", x, self.constant(shape, np.int64))


def _transforms(side: int) -> list[Array]:
    """The matrices for a flattened input tile, a flattened kernel and an output tile of `side`."""

    def evaluation(terms: int) -> Any:
        """From a polynomial's coefficients to its values at the points, and at infinity."""
        return np.vstack(
            [np.vander(_POINTS[: side + 1], terms, increasing=True), np.eye(terms)[-1]]
        )

    along_one_axis = np.linalg.inv(evaluation(side + 2)).T, evaluation(3), evaluation(side).T
    return [np.kron(matrix, matrix).astype(np.float32) for matrix in along_one_axis]


def _tiling(height: int, width: int, side: int) -> tuple[Any, Any]:
    """The input pixel of each cell of each tile, and the cell and tile of each output pixel.

    Cells outside the input get the number after the last pixel's, where a row of zeros is put.
    """
    down, across = -(-height // side), -(-width // side)
    numbers = np.full((down * side + 2, across * side + 2), height * width)
    numbers[1 : height + 1, 1 : width + 1] = np.arange(height * width).reshape(height, width)
    windows = np.lib.stride_tricks.sliding_window_view(numbers, (side + 2, side + 2))
    gather = windows[::side, ::side].reshape(down * across, -1).T
    made = np.arange(side * side * down * across).reshape(side, side, down, across)
    return gather, made.transpose(2, 0, 3, 1).reshape(down * side, -1)[:height, :width]
