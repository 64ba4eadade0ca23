"""Divides a network between our kernels and the engine, and makes the engine's graph."""

from __future__ import annotations

import json
import math
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from yolotrt.darknet.layers import INPUT, Convolutional, Head, Parameters
from yolotrt.darknet.model import Model
from yolotrt.darknet.network import Network
from yolotrt.darknet.precision import Precision
from yolotrt.errors import YoloTrtError
from yolotrt.export.formats import choose_formats
from yolotrt.export.graph import Formats, build_graph, tensor_name
from yolotrt.runtimes.base import Parts
from yolotrt.runtimes.gpu.kernels import DETAILS, WEIGHTS, Postprocessing
from yolotrt.runtimes.gpu.machine import Gpu
from yolotrt.runtimes.gpu.preprocessing import Preprocessing
from yolotrt.runtimes.gpu.stem import has_stem, stem
from yolotrt.runtimes.gpu.tensorrt.build_process import Job
from yolotrt.runtimes.gpu.tensorrt.fused_stem import CAPABILITY, fused_stem, fused_stem_end
from yolotrt.runtimes.gpu.tensorrt.sparse_head import sparse_head


class _Start(NamedTuple):
    layer: int
    """The last that our kernels run before the engine."""
    quantized: bool
    """Whether they give INT8."""
    formats: Formats
    preprocessing: Preprocessing
    weights: bytes = b""


def _start(
    network: Network, parameters: Parameters, formats: Formats, tensor_cores: bool
) -> _Start:
    if tensor_cores and (end := fused_stem_end(network, formats.unfit)):
        scale, halved = formats.scales.get(end), replace(formats, half={end, *formats.half})
        return _Start(end, bool(scale), halved, *fused_stem(network, parameters, end, scale))
    end = 0 if has_stem(network) else INPUT
    # A vector of 32 INT8 channels is channel-last only if there are just 32.
    scale = formats.scales.get(end) if network.shape(end).channels == 32 else None
    return _Start(end, bool(scale), formats, stem(network, parameters, end, scale))


def _head_inputs(network: Network, start: int) -> list[int]:
    """A head only passes its input on, so take that as a convolution in the engine leaves it."""
    return [
        last if last > start and isinstance(network.layers[last], Convolutional) else last + 1
        for last in (head.index - 1 for head in network.heads)
    ]


def prepare(
    model: Model,
    precision: Precision,
    batch: int,
    gpu: Gpu | None,
    *,
    fused: bool = True,
    every_layer: bool = False,
) -> tuple[Job, Parts]:
    """What to build, and what the runtime needs beside the result.

    Unless it is `fused`, the engine runs every layer, from and to plain float32 NCHW tensors.
    """
    network, parameters = model.network, model.parameters
    peak = max(math.prod(network.shape(index)) for index in range(INPUT, len(network.layers)))
    if peak * batch >= 1 << 31:
        raise YoloTrtError(
            f"a batch of {batch} is too large for TensorRT; the most is {((1 << 31) - 1) // peak}"
        )
    formats, reduced = choose_formats(model, parameters, precision), precision.name != "fp32"
    wide = [
        layer.index
        for layer in network.layers
        if reduced and not (layer.index in formats.half | formats.int8 or isinstance(layer, Head))
    ]
    postprocessing, layouts = Postprocessing(), {}
    if every_layer or not fused:
        outputs = [layer.index for layer in (network.layers if every_layer else network.heads)]
        start, quantized, weights = INPUT, False, b""
        preprocessing = stem(network, parameters, INPUT, None)
    else:
        tensor_cores = reduced and gpu is not None and gpu.capability >= CAPABILITY
        start, quantized, formats, preprocessing, weights = _start(
            network, parameters, formats, tensor_cores
        )
        outputs = _head_inputs(network, start)
        if sparse := sparse_head(network, parameters, start):
            network, outputs = sparse.network, sparse.outputs
            places = accumulate(map(len, sparse.weights[:-1]), initial=len(weights))
            postprocessing = Postprocessing(sparse.activation, list(places))
            weights += b"".join(sparse.weights)
        layouts = {tensor_name(index): "HWC8" for index in outputs if index in formats.half}
        if quantized or (start in formats.half and network.shape(start).channels % 8 == 0):
            layouts[tensor_name(start)] = "CHW32" if quantized else "HWC8"
    graph = build_graph(
        network, parameters, formats, outputs, batch=batch, start=start, quantized=quantized
    )
    has_int8 = any(index > start for index in formats.int8)
    job = Job(
        graph.SerializeToString(),
        "int8" if has_int8 else "fp16" if reduced else "fp32",
        layouts=tuple(layouts.items()),
        float32=frozenset(map(tensor_name, wide)),
    )
    details = {
        "input": tensor_name(start),
        "outputs": list(map(tensor_name, outputs)),
        "layouts": layouts,
        "preprocessing": preprocessing,
        "postprocessing": postprocessing,
        "peak": peak,
    }
    return job, {DETAILS: json.dumps(details).encode(), WEIGHTS: weights}
