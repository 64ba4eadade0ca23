"""A Darknet model as an ONNX graph."""

from __future__ import annotations

from collections.abc import Sequence

import onnx

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision, Scales
from yolotrt.errors import YoloTrtError
from yolotrt.export.formats import choose_formats
from yolotrt.export.graph import build_graph, tensor_name
from yolotrt.export.ops import DEFAULT_OPSET

__all__ = ["export_onnx", "tensor_name"]


def export_onnx(
    model: Model,
    opset: int = DEFAULT_OPSET,
    batch: int | str = 1,
    precision: str = "fp32",
    scales: Scales | None = None,
    outputs: Sequence[int] | None = None,
) -> onnx.ModelProto:
    """From the float32 network input to the heads' raw float32 values, or to `outputs`."""
    chosen = Precision(precision, scales)
    if batch != "dynamic" and not (isinstance(batch, int) and 1 <= batch < 1 << 31):
        raise YoloTrtError(f"batch is {batch!r}; give a number from 1 up, or dynamic")
    if precision == "int8" and opset < 13:
        raise YoloTrtError(f"int8 needs opset 13 or later for its kernels' scales, not {opset}")
    network, parameters = model.network, model.parameters
    return build_graph(
        network,
        parameters,
        choose_formats(network, parameters, chosen),
        outputs or [head.index for head in network.heads],
        opset=opset,
        batch="batch" if batch == "dynamic" else batch,
    )
