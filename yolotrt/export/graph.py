"""Strings the layers together, converting between their precisions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from yolotrt.darknet.layers import INPUT, Layer, Parameters
from yolotrt.darknet.network import Network
from yolotrt.darknet.ops import Tensor
from yolotrt.export.ops import DEFAULT_OPSET, OnnxOps, declare

FloatType = type[np.floating[Any]]


def tensor_name(index: int) -> str:
    return "input" if index == INPUT else f"layer{index}"


@dataclass(frozen=True)
class Formats:
    """The number format of each layer: float32 unless listed."""

    half: Set[int] = frozenset()
    int8: Set[int] = frozenset()
    """These are float32 in the graph, with their inputs and kernels quantized by Q/DQ."""
    scales: Mapping[int, float] = field(default_factory=dict)
    """The layers whose output is quantized to INT8, with its scale."""
    early: Mapping[int, float] = field(default_factory=dict)
    """The convolutions that are quantized before their activation, likewise."""
    unfit: Set[int] = frozenset()
    """The layers that would overflow FP16."""

    def dtype(self, index: int) -> FloatType:
        return np.float16 if index in self.half else np.float32


class LayerGraph:
    """Adds layers to `ops`, starting from the tensor `x` that holds the output of layer `start`."""

    def __init__(
        self,
        ops: OnnxOps,
        parameters: Parameters,
        formats: Formats,
        x: Tensor,
        start: int = INPUT,
        *,
        quantized: bool = False,
    ) -> None:
        """With `quantized`, `x` is INT8 already."""
        self._ops, self._parameters, self._formats = ops, parameters, formats
        self._plain = {start: x}
        self._forms: dict[tuple[int, FloatType], Tensor] = {}
        if quantized:
            self._forms[start, np.float32] = ops.dequantize(x, formats.scales[start])

    def add(self, layer: Layer, *, named: bool = False) -> Tensor:
        """A layer that merely passes a tensor on gets one of its own only if `named`."""
        ops = self._ops
        ops.scope, ops.dtype = tensor_name(layer.index), self._formats.dtype(layer.index)
        ops.quantized = layer.index in self._formats.int8
        inputs = [self._read(source, ops.dtype) for source in layer.sources]
        if scale := self._formats.early.get(layer.index):
            x = layer.unactivated().compute(ops, inputs, self._parameters)
            x = layer.activate(ops, self._quantize(x, scale))
        else:
            x = layer.compute(ops, inputs, self._parameters)
        if named and x in inputs:
            x = ops.node("Identity", x)
        if x not in inputs:
            x = ops.graph.node[-1].output[0] = ops.scope
        self._plain[layer.index] = x
        return x

    def _quantize(self, x: Tensor, scale: float) -> Tensor:
        return self._ops.dequantize(self._ops.quantize(x, scale), scale)

    def _read(self, index: int, dtype: FloatType) -> Tensor:
        """A layer's output as `dtype`. If it is quantized for one reader, it is for all."""
        if (index, dtype) not in self._forms:
            ops, scale = self._ops, self._formats.scales.get(index)
            if scale and dtype is not np.float32:
                x = ops.cast(self._read(index, np.float32), dtype)
            else:
                x = self._plain[index]
                x = x if dtype is self._formats.dtype(index) else ops.cast(x, dtype)
                x = self._quantize(x, scale) if scale else x
            self._forms[index, dtype] = x
        return self._forms[index, dtype]


def build_graph(
    network: Network,
    parameters: Parameters,
    formats: Formats,
    outputs: Sequence[int],
    *,
    opset: int = DEFAULT_OPSET,
    batch: int | str = 1,
    start: int = INPUT,
    quantized: bool = False,
) -> onnx.ModelProto:
    """The network from the output of layer `start`, INT8 if `quantized`, to those of `outputs`."""
    ops = OnnxOps(opset)
    ops.graph.name = "darknet"
    dtype = np.int8 if quantized else formats.dtype(start)
    ops.graph.input.append(declare(tensor_name(start), dtype, [batch, *network.shape(start)]))
    graph = LayerGraph(ops, parameters, formats, tensor_name(start), start, quantized=quantized)
    for layer in network.needed_for(outputs):
        if layer.index > start:
            graph.add(layer, named=layer.index in outputs)
    ops.graph.output.extend(
        declare(tensor_name(index), formats.dtype(index), [batch, *network.shape(index)])
        for index in outputs
    )
    return ops.model
