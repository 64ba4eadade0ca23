"""A Darknet model as an ONNX graph."""

from __future__ import annotations

import json
from collections.abc import Sequence

import onnx

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision, Scales
from yolotrt.darknet.spec import Spec
from yolotrt.darknet.variants import find_variant
from yolotrt.errors import YoloTrtError
from yolotrt.export.formats import choose_formats
from yolotrt.export.graph import build_graph, tensor_name
from yolotrt.export.ops import DEFAULT_OPSET, OPSETS

__all__ = ["check_options", "export_onnx", "tensor_name"]


def check_options(opset: int, batch: int | str, precision: str, *, end_to_end: bool) -> None:
    """Fail on what no model can be exported with."""
    if opset not in OPSETS:
        raise YoloTrtError(f"opset {opset} is not supported; use {OPSETS[0]} to {OPSETS[-1]}")
    if batch != "dynamic" and not (isinstance(batch, int) and 1 <= batch < 1 << 31):
        raise YoloTrtError(f"batch is {batch!r}; give a number from 1 up, or dynamic")
    if precision == "int8" and opset < 13:
        raise YoloTrtError(f"int8 needs opset 13 or later for its kernels' scales, not {opset}")
    if end_to_end and opset < 9:
        raise YoloTrtError(f"--end-to-end needs opset 9 or later for its resize, not {opset}")


def export_onnx(
    model: Model,
    opset: int = DEFAULT_OPSET,
    batch: int | str = 1,
    precision: str = "fp32",
    scales: Scales | None = None,
    outputs: Sequence[int] | None = None,
    *,
    end_to_end: bool = False,
) -> onnx.ModelProto:
    """From the float32 network input to the heads' raw float32 values, or to `outputs`.

    With `end_to_end`, from uint8 pictures of any size to boxes and scores.
    """
    chosen = Precision(precision, scales)
    check_options(opset, batch, precision, end_to_end=end_to_end)
    network, parameters = model.network, model.parameters
    if outputs and (end_to_end or not set(outputs) <= set(range(len(network.layers)))):
        raise YoloTrtError(
            f"outputs must be layer numbers from 0 to {len(network.layers) - 1}, and cannot be"
            " chosen with end_to_end"
        )
    formats = choose_formats(model, parameters, chosen)
    batch = "batch" if batch == "dynamic" else batch
    if end_to_end:
        from yolotrt.export.end_to_end import build_end_to_end

        graph = build_end_to_end(network, parameters, formats, model.spec, opset, batch)
    else:
        wanted = list(dict.fromkeys(outputs or (head.index for head in network.heads)))
        graph = build_graph(network, parameters, formats, wanted, opset=opset, batch=batch)
    onnx.helper.set_model_props(graph, _metadata(model.spec))
    return graph


def _metadata(spec: Spec) -> dict[str, str]:
    """What the code around the graph needs to know. Every value is JSON."""
    variant = find_variant(spec.darknet)
    heads = [
        {
            "output": tensor_name(head.layer),
            "anchors": head.anchors,
            "scale_x_y": head.scale_x_y,
            "shift": head.shift,
        }
        for head in spec.heads
    ]
    values = {
        "names": spec.names,
        "darknet": spec.darknet,
        "size": (spec.width, spec.height),
        "letterbox": spec.letterbox,
        "head_kind": spec.kind,
        "heads": heads,
        "conf": variant.conf,
        "iou": variant.iou,
        "nms_beta": spec.nms_beta,
    }
    return {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}
