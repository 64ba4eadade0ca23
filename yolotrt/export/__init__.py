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
from yolotrt.export.nms import Nms
from yolotrt.export.ops import DEFAULT_OPSET, OPSETS
from yolotrt.overwrite import Kind

__all__ = ["EXPORT", "check_end_to_end", "check_options", "export_onnx", "tensor_name"]

EXPORT = Kind.starting_with("an ONNX file that yolotrt exported", rb"\x08.\x12\x07yolotrt:")
"""The IR version, the producer's name and the start of the graph, as protobuf writes them."""


def check_options(
    opset: int,
    batch: int | str,
    precision: str,
    *,
    end_to_end: bool,
    nms: bool = False,
    conf: float | None = None,
    iou: float | None = None,
) -> None:
    """Fail on what no model can be exported with."""
    if opset not in OPSETS:
        raise YoloTrtError(f"opset {opset} is not supported; use {OPSETS[0]} to {OPSETS[-1]}")
    if batch != "dynamic" and not (isinstance(batch, int) and 1 <= batch < 1 << 31):
        raise YoloTrtError(f"batch is {batch!r}; give a number from 1 up, or dynamic")
    if precision == "int8" and opset < 13:
        raise YoloTrtError(f"int8 needs opset 13 or later for its kernels' scales, not {opset}")
    if end_to_end and opset < 9:
        raise YoloTrtError(f"--end-to-end needs opset 9 or later for its resize, not {opset}")
    if nms and not end_to_end:
        raise YoloTrtError("--nms works on the boxes of --end-to-end; give both")
    if nms and opset < 11:
        raise YoloTrtError(f"--nms needs opset 11 or later, not {opset}")
    for name, value in (("conf", conf), ("iou", iou)):
        if value is not None and not nms:
            raise YoloTrtError(f"--{name} is applied only by a graph with --end-to-end --nms")
        if value is not None and not 0 <= value <= 1:
            raise YoloTrtError(f"{name} is {value!r}; give a number from 0 to 1, such as 0.25")


def check_end_to_end(spec: Spec) -> None:
    """Fail on a model whose resize the end-to-end graph does not have."""
    if spec.resize != "darknet":
        raise YoloTrtError(
            f"--end-to-end cannot match --darknet {spec.darknet}, whose resize is OpenCV's in 8"
            " bits; use --darknet alexeyab, or export without it and resize with cv2.resize"
        )


def export_onnx(
    model: Model,
    opset: int = DEFAULT_OPSET,
    batch: int | str = 1,
    precision: str = "fp32",
    scales: Scales | None = None,
    outputs: Sequence[int] | None = None,
    *,
    end_to_end: bool = False,
    nms: bool = False,
    conf: float | None = None,
    iou: float | None = None,
) -> onnx.ModelProto:
    """The network, from its float32 input to the heads' raw float32 values.

    Args:
        batch: A number, or "dynamic".
        precision: "fp32", "fp16", or "int8" with the `scales` of a calibration.
        outputs: The numbers of the layers to give in place of the heads.
        end_to_end: Take uint8 pictures of any size, and give every row's box and scores.
        nms: With `end_to_end`, give the final detections instead.
        conf, iou: The thresholds of `nms`. The defaults are Darknet's.

    Example:
        graph = export_onnx(load_model("yolov4-tiny"), end_to_end=True, nms=True, conf=0.3)
        onnx.save(graph, "tiny.onnx")
    """
    chosen = Precision(precision, scales)
    check_options(opset, batch, precision, end_to_end=end_to_end, nms=nms, conf=conf, iou=iou)
    spec, variant = model.spec, find_variant(model.spec.darknet)
    thresholds = Nms(
        float(variant.conf if conf is None else conf), float(variant.iou if iou is None else iou)
    )
    if end_to_end:
        check_end_to_end(spec)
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

        graph = build_end_to_end(
            network, parameters, formats, spec, opset, batch, thresholds if nms else None
        )
    else:
        wanted = list(dict.fromkeys(outputs or (head.index for head in network.heads)))
        graph = build_graph(network, parameters, formats, wanted, opset=opset, batch=batch)
    kind = "nms" if nms else "end-to-end" if end_to_end else "layers" if outputs else "heads"
    onnx.helper.set_model_props(graph, _metadata(spec, kind, thresholds))
    return graph


def _metadata(spec: Spec, kind: str, thresholds: Nms) -> dict[str, str]:
    """What the code around the graph needs to know. Every value is JSON."""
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
        "kind": kind,
        "names": spec.names,
        "darknet": spec.darknet,
        "size": (spec.width, spec.height),
        "letterbox": spec.letterbox,
        "resize": spec.resize,
        "whole_pixels": spec.whole_pixels,
        "head_kind": spec.kind,
        "heads": heads,
        "conf": thresholds.conf,
        "iou": thresholds.iou,
        "nms_beta": spec.nms_beta,
    }
    return {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}
