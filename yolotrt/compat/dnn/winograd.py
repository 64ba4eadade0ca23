"""The CPU runtime with Winograd's method for the wide 3x3 convolutions, which OpenCV also uses.

The method turns each tile of the input into as many numbers as it has cells, convolves each of
them with a smaller kernel of its own, and turns the results into a tile of the output. That takes
half of the multiplications along one axis, and a quarter along both. It rounds a little more, so
the ordinary CPU runtime, which the others are checked against, does without it.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from yolotrt.compat.dnn.blocked import BlockedOps, block_size
from yolotrt.darknet.layers import INPUT, Shape
from yolotrt.darknet.model import Model
from yolotrt.darknet.ops import Array, Tensor
from yolotrt.export.ops import OnnxOps, declare
from yolotrt.runtimes.cpu import CpuRuntime, thread_limit

_LEAST_CHANNEL_PAIRS = 32 * 32, 64 * 128
"""For one axis and for both. Below them, the transforms take longer than the work they save."""
_LEAST_SIDE = 8
_LARGEST_WEIGHTS = 500e6
"""In bytes. The kernels grow fourfold, and an ONNX graph holds 2 GiB."""
_SAME_SIZE = {"stride": (1, 1), "padding": 1, "dilation": 1, "groups": 1}
_POINTS = (0, 0.625, -0.625, 1.5, -1.5)
"""Where the polynomials are evaluated. These round little, and opposites give shorter filters."""


def few_cores() -> bool:
    """The method's copying runs on one thread, which outweighs the saving where there are many."""
    return (thread_limit() or os.cpu_count() or 1) <= 4


def winograd_runtime(model: Model) -> CpuRuntime | None:
    """None if this CPU or this model cannot use the method."""
    if not block_size() or model.weights.stat().st_size > _LARGEST_WEIGHTS:
        return None
    return CpuRuntime(model.spec, {"model.onnx": _graph(model)}, 0, None)


def _graph(model: Model) -> bytes:
    network, parameters, ops = model.network, model.parameters, _WinogradOps(block_size())
    heads, tensors = [head.index for head in network.heads], {INPUT: "input"}
    ops.graph.input.append(declare("input", np.float32, [1, *network.input]))
    for layer in network.needed_for(heads):
        ops.scope, ops.input = f"layer{layer.index}", layer.input
        inputs = [tensors[source] for source in layer.sources]
        if len({network.shape(source)[1:] for source in layer.sources}) > 1:
            inputs = [ops.plain(x) for x in inputs]  # the layer may broadcast one over another
        tensors[layer.index] = layer.compute(ops, inputs, parameters)
    for head in heads:
        output = ops.node("Identity", tensors[head])
        ops.graph.output.append(declare(output, np.float32, [1, *network.shape(head)]))
    return bytes(ops.model.SerializeToString())


class _WinogradOps(BlockedOps):
    input: Shape
    """That of the layer being added."""

    def convolve(self, x: Tensor, kernel: Array, bias: Array, **geometry: Any) -> Tensor:
        filters, channels, size, _ = kernel.shape
        axes = sum(filters * channels >= least for least in _LEAST_CHANNEL_PAIRS)
        fits = size == 3 and geometry == _SAME_SIZE and min(self.input[1:]) >= _LEAST_SIDE
        if not fits or not axes or filters % self.block or channels % self.block:
            return super().convolve(x, kernel, bias, **geometry)
        _, height, width = self.input
        side = 3 if height * width < 256 else 4  # large tiles would mostly overhang a small input
        forward, of_kernel, back = _transforms(side)
        x = self._transformed(self.blocked(x, channels), channels, forward, axis=0)
        down, across = -(-height // side), -(-width // side)
        if axes == 1:
            kernels = np.einsum("ia,fcab->ifcb", of_kernel, kernel).reshape(-1, channels, 1, 3)
            pads, tiles = [0, 1, 0, 1], (1, side, filters // self.block, down, 1)
        else:
            x = self._transformed(x, len(forward) * channels, forward, axis=1)
            x = self._shaped(x, 1, -1, 1, down * across)  # one long row is faster than short ones
            of_kernel, back = np.kron(of_kernel, of_kernel), np.kron(back, back)
            kernels = of_kernel @ kernel.transpose(3, 2, 0, 1).reshape(9, -1)
            kernels = kernels.reshape(-1, channels, 1, 1)
            pads, tiles = [0, 0, 0, 0], (side, side, filters // self.block, down, across)
        cells = len(of_kernel)
        # Each cell takes such a share of the bias that every output pixel gets it once.
        biases = np.outer(np.linalg.pinv(back.astype(float)).sum(1), bias).ravel()
        x = self.blocked_convolution(x, kernels, biases, group=cells, pads=pads)
        x = self.node("MatMul", self.constant(back), self._shaped(x, cells, -1))

        # The pixels are in the order of `tiles`. Along one axis, they move as whole rows.
        places = np.arange(np.prod(tiles)).reshape(tiles).transpose(2, 3, 1, 4, 0)
        places = places.reshape(filters // self.block, down * side, -1)[:, :height, :width]
        x = self.node("Gather", self._shaped(x, np.prod(tiles), -1), self.constant(places, "i8"))
        shape = self.constant([1, filters, height, width], np.int64)
        return self.blocked_node(filters, "Reshape", x, shape)

    def _transformed(self, x: Tensor, channels: int, forward: Array, axis: int) -> Tensor:
        """The channels of each cell in turn, with one pixel for each tile along this axis.

        A row of `forward` is a filter that steps from tile to tile: a depthwise convolution.
        """

        def pair(along: int, other: int) -> list[int]:
            return [other, along] if axis else [along, other]

        side, length = len(forward) - 2, self.input[1 + axis]
        cells = []
        for row in forward:
            taps = row.nonzero()[0].tolist()  # a tile's first cell lies a pixel before its outputs
            step = int(np.gcd.reduce(np.diff(taps)))
            kernel = np.tile(row[taps[0] : taps[-1] + 1 : step], channels)
            overhang = max((length - 1) // side * side + taps[-1] - length, 0)
            cells.append(
                self.blocked_convolution(
                    x,
                    kernel.reshape(channels, 1, *pair(-1, 1)),
                    group=channels,
                    strides=pair(side, 1),
                    dilations=pair(step, 1),
                    pads=pair(1 - taps[0], 0) + pair(overhang, 0),
                )
            )
        return self.concat(cells)

    def _shaped(self, x: Tensor, *shape: Any) -> Tensor:
        """The memory of `x` under another shape, with no change of layout."""
        return OnnxOps.node(self, "Reshape", x, self.constant(shape, np.int64))


def _transforms(side: int) -> list[Array]:
    """Along one axis, the matrices for an input tile, a kernel and an output tile of `side`."""

    def evaluation(terms: int) -> Any:
        """From a polynomial's coefficients to its values at the points, and at infinity."""
        return np.vstack(
            [np.vander(_POINTS[: side + 1], terms, increasing=True), np.eye(terms)[-1]]
        )

    forward = np.linalg.inv(evaluation(side + 2)).T.round(12)  # so that its zeros are exact
    return [matrix.astype(np.float32) for matrix in (forward, evaluation(3), evaluation(side).T)]
