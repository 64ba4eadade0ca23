"""Chooses each layer's number format, keeping in float32 those that would overflow FP16."""

from __future__ import annotations

import logging
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from onnx import helper, numpy_helper

from yolotrt.darknet.layers import Head, Parameters
from yolotrt.darknet.model import Model
from yolotrt.darknet.network import Network
from yolotrt.darknet.precision import Precision
from yolotrt.export.graph import Formats, build_graph
from yolotrt.export.int8 import place
from yolotrt.export.ops import declare

_HALF_MAX = float(np.finfo(np.float16).max)
_HALF_LEAST = float(np.finfo(np.float16).smallest_normal)
_HEADROOM = 8
"""How far a real picture may drive a layer beyond what the probes did."""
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
    import onnxruntime

    model = build_graph(network, parameters, Formats(), [head.index for head in network.heads])
    graph = model.graph
    layers = {
        _layer(constant.name)
        for constant in graph.initializer
        if np.abs(numpy_helper.to_array(constant)).max(initial=0) > _HALF_MAX
    }
    # Each layer's output, and each convolution's before its activation.
    watched = [node for node in graph.node if node.op_type == "Conv" or "/" not in node.output[0]]
    del graph.output[:]
    for node in watched:
        magnitude, peak = f"{node.name}/magnitude", f"{node.name}/peak"
        graph.node.append(helper.make_node("Abs", node.output, [magnitude]))
        graph.node.append(helper.make_node("ReduceMax", [magnitude], [peak], keepdims=0))
        graph.output.append(declare(peak, np.float32, []))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    peaks = session.run(None, {"input": _probe(network)})
    large = {
        _layer(node.name)
        for node, peak in zip(watched, peaks, strict=True)
        if not _HALF_LEAST * _HEADROOM < peak < _HALF_MAX / _HEADROOM and peak != 0
    }
    for layer in network.layers:
        if large.intersection(layer.sources):
            layers.add(layer.index)
            if not layer.arrays():  # with no weights to rescale them, it passes them on
                large.add(layer.index)
    return (layers | large) - {head.index for head in network.heads}


def _layer(name: str) -> int:
    return int(name.partition("/")[0].removeprefix("layer"))


def _probe(network: Network) -> np.ndarray:
    """Saturated colours in blocks, from single pixels at the top to large fields at the bottom."""
    channels, height, width = network.input
    noise = np.random.default_rng(0).integers(0, 2, (channels, height, width)).astype(np.float32)
    rows, columns = np.arange(height)[:, None], np.arange(width)
    block = 4 ** (4 * rows // height)
    return noise[None, :, rows - rows % block, columns - columns % block]
