"""The max pool bug of AlexeyAB's Darknet when it is built with AVX, which CMake turns on.

With a stride of 1, that build pools 8 columns at a time while more than a window's width is left.
It skips a column of the window for all 8 if that column is padding for the first of them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from yolotrt.darknet.layers import Layer, MaxPool
from yolotrt.darknet.model import Model
from yolotrt.darknet.network import Network
from yolotrt.darknet.variants import Variant
from yolotrt.export.graph import Formats, build_graph, tensor_name
from yolotrt.regression.causes import Cause
from yolotrt.runtimes.cpu import Session

_LANES = 8


def cause(culprit: str, pools: Sequence[Layer]) -> Cause:
    """`culprit` is the side that has the bug."""
    layers = ", ".join(str(pool.index) for pool in pools)
    return Cause(
        "avx-maxpool",
        f"{culprit} has the maxpool bug of AlexeyAB's AVX=1 build, whose stride-1 maxpool (layer"
        f" {layers}) ignores the left half of its window in the first 8 columns; build Darknet"
        " with AVX=0, or with -DENABLE_SSE_AND_AVX_FLAGS=OFF under CMake",
    )


def affected(network: Network, variant: Variant) -> list[MaxPool]:
    """The layers that such a build gets wrong."""
    if variant.fork == "pjreddie":
        return []
    return [
        layer
        for layer in network.layers
        if isinstance(layer, MaxPool)
        and not layer.across_channels
        and layer.stride == (1, 1)
        and _wrong_blocks(layer)
    ]


def shows_bug(
    model: Model, pool: Layer, source: NDArray[np.float32], output: NDArray[np.float32]
) -> bool:
    """Whether a layer's output for `source` is that of the AVX build, and not the right one."""
    if pool not in affected(model.network, model.variant) or source.shape != pool.input:
        return False
    start = pool.sources[0]
    graph = build_graph(model.network, model.parameters, Formats(), [pool.index], start=start)
    right, wrong = (
        np.abs(Session(each)(source)[0] - output).max()
        for each in (graph.SerializeToString(), with_bug(graph, model))
    )
    return bool(wrong < right / 50)


def with_bug(graph: onnx.ModelProto, model: Model) -> bytes:
    """Plant the bug in a float32 graph of the model's layers, and serialise it."""
    pools = {tensor_name(pool.index): pool for pool in affected(model.network, model.variant)}
    nodes: list[onnx.NodeProto] = []
    for node in graph.graph.node:
        pool = pools.get(node.name.partition("/")[0]) if node.op_type == "MaxPool" else None
        nodes += _faulty_nodes(node, pool) if pool else [node]
    graph.graph.ClearField("node")
    graph.graph.node.extend(nodes)
    return bytes(graph.SerializeToString())


def _width(pool: MaxPool) -> int:
    """Of the pooled output, before any antialiasing."""
    return pool.input.width + pool.before + pool.after[1] - pool.size + 1


def _wrong_blocks(pool: MaxPool) -> range:
    """The first column of each block of 8 that loses part of its window."""
    return range(0, min(pool.before, _width(pool) - _LANES - pool.size + 1), _LANES)


def _faulty_nodes(node: onnx.NodeProto, pool: MaxPool) -> Iterator[onnx.NodeProto]:
    """Each wrong block is cut from a pool with a narrower window, and the rest from a right one."""
    blocks = [(start, start + _LANES, start) for start in _wrong_blocks(pool)]
    blocks.append((blocks[-1][1], _width(pool), pool.before))
    parts = [f"{node.name}/from{start}" for start, _, _ in blocks]
    for part, (start, stop, left) in zip(parts, blocks, strict=True):
        window = pool.size, pool.size - pool.before + left
        right = pool.after[1] if left == pool.before else 0  # no wrong block reaches that side
        pads = pool.before, left, pool.after[0], right
        columns = numpy_helper.from_array(np.arange(start, stop, dtype=np.int64))
        pooled, chosen = f"{part}/pooled", f"{part}/columns"
        yield helper.make_node("MaxPool", node.input, [pooled], kernel_shape=window, pads=pads)
        yield helper.make_node("Constant", [], [chosen], value=columns)
        yield helper.make_node("Gather", [pooled, chosen], [part], axis=3)
    yield helper.make_node("Concat", parts, node.output, axis=3)
