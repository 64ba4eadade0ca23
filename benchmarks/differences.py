"""Measures how far each usual mistake moves yolov3-tiny's detections from a real Darknet's.

python benchmarks/differences.py LIBDARKNET PICTURES [--stb LIBDARKNET_WITHOUT_OPENCV]
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import onnxruntime
from PIL import Image

from yolotrt import Detections
from yolotrt.darknet.model import load_model
from yolotrt.darknet.spec import Spec
from yolotrt.export import export_onnx
from yolotrt.media import list_pictures
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.recording import load_into
from yolotrt.vision.accuracy import box_iou
from yolotrt.vision.letterbox import network_input, placement
from yolotrt.vision.pictures import read_picture
from yolotrt.vision.postprocess import Postprocessor

SHOWN, LOWEST, IOU = 0.25, 0.005, 0.45
MODEL = load_model("yolov3-tiny")


def unchanged(x: Any) -> Any:
    return x


@dataclass(frozen=True)
class Pipeline:
    """Darknet's, except where a field is given."""

    graph: onnx.ModelProto
    spec: Spec = MODEL.spec
    read: Callable[[Path], Any] = read_picture
    resize: Callable[[Any, tuple[int, int]], Any] | None = None
    fill: float | None = None
    tensor: Callable[[Any], Any] = unchanged
    iou: float = IOU
    select: Callable[[Detections], Detections] = unchanged

    def run(self, paths: list[Path]) -> Iterator[Detections]:
        session = onnxruntime.InferenceSession(self.graph.SerializeToString())
        for pixels in map(self.read, paths):
            size = pixels.shape[1::-1]
            width, height, left, top = placement(self.spec, *size)
            darknets = network_input(pixels, self.spec)
            x = darknets if self.fill is None else np.full_like(darknets, self.fill)
            inside = np.s_[:, top : top + height, left : left + width]
            x[inside] = darknets[inside]
            if self.resize:
                x[inside] = self.resize(pixels, (width, height)).transpose(2, 0, 1)[::-1] / 255
            x = np.ascontiguousarray(self.tensor(x), np.float32).reshape(1, *x.shape)
            heads = [head[0] for head in session.run(None, {"input": x})]
            yield self.select(Postprocessor(self.spec).from_heads(heads, size, LOWEST, self.iou))


def as_jpeg(pixels: Any) -> Any:
    return read_picture(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes())


def input_as_jpeg(x: Any) -> Any:
    pixels = np.rint(x[::-1].transpose(1, 2, 0) * 255).astype(np.uint8)
    return as_jpeg(pixels).transpose(2, 0, 1)[::-1] / 255


def edited(operator: str, attribute: str, change: Callable[[Any], Any]) -> onnx.ModelProto:
    graph = export_onnx(MODEL)
    for node in graph.graph.node:
        for each in node.attribute:
            if (node.op_type, each.name) == (operator, attribute):
                value = change(onnx.helper.get_attribute_value(each))
                each.CopyFrom(onnx.helper.make_attribute(attribute, value))
    return graph


def on_its_side(path: Path) -> Any:
    return cv2.rotate(read_picture(path), cv2.ROTATE_90_COUNTERCLOCKWISE)


def turned_back(found: Detections) -> Detections:
    left, top, right, bottom = found.xyxy.T
    xyxy = np.column_stack([found.height - bottom, left, found.height - top, right])
    return replace(found, xyxy=xyxy, width=found.height, height=found.width)


def best_class(found: Detections) -> Detections:
    return found[np.sort(np.unique(found.xyxy, axis=0, return_index=True)[1])]


def pipelines(stb: Darknet | None) -> dict[str, Pipeline]:
    base, spec = Pipeline(export_onnx(MODEL)), MODEL.spec
    larger = load_model("yolov3-tiny", size=608)
    stock = replace(spec.heads[1], anchors=((10 / 416, 14 / 416), *spec.heads[1].anchors[:2]))
    changes: dict[str, dict[str, Any]] = {
        "None: yolotrt in FP32": {},
        **({"stb_image decodes the JPEG": {"read": stb.decode}} if stb else {}),
        "Picture saved again as JPEG, quality 75": {"read": lambda p: as_jpeg(read_picture(p))},
        "EXIF rotation by 90° ignored": {"read": on_its_side, "select": turned_back},
        "Values from 0 to 255": {"tensor": lambda x: x * 255},
        "HWC layout": {"tensor": lambda x: x.transpose(1, 2, 0)},
        "BGR order": {"tensor": lambda x: x[::-1]},
        "Stretch, not letterbox": {"spec": replace(spec, letterbox=False)},
        "Network size 608, not 416": {"graph": export_onnx(larger), "spec": larger.spec},
        "`cv2.resize`, linear": {"resize": cv2.resize},
        "`cv2.resize`, nearest": {"resize": lambda p, s: cv2.resize(p, s, interpolation=0)},
        "Pillow's bicubic": {"resize": lambda p, s: np.asarray(Image.fromarray(p).resize(s))},
        "Padding of 0, not 0.5": {"fill": 0.0},
        "Padding of 114/255": {"fill": 114 / 255},
        "Input rounded to 8 bits": {"tensor": lambda x: np.rint(x * 255) / 255},
        "Input saved as JPEG, quality 75": {"tensor": input_as_jpeg},
        "Stride-1 max pool padded on the wrong side": {
            "graph": edited("MaxPool", "pads", lambda pads: pads[::-1])
        },
        "Leaky slope 0.01, not 0.1": {"graph": edited("LeakyRelu", "alpha", lambda _: 0.01)},
        "Batch norm as in the GPU build": {
            "graph": export_onnx(load_model("yolov3-tiny", darknet="pjreddie-gpu"))
        },
        "FP16 layers": {"graph": export_onnx(MODEL, precision="fp16")},
        "Last mask 0,1,2, not 1,2,3": {"spec": replace(spec, heads=(spec.heads[0], stock))},
        "Only each box's best class": {"select": best_class},
        "NMS at 0.6, not 0.45": {"iou": 0.6},
        "`greedynms`": {"spec": replace(spec, nms_beta=0.6)},
    }
    return {name: replace(base, **change) for name, change in changes.items()}


def row(expected: list[Detections], found: list[Detections]) -> str:
    shifts, corners, lost = [], [], 0
    for theirs, ours in zip(expected, found, strict=True):
        for one in theirs[theirs.confidence > SHOWN]:
            alike = ours[ours.class_id == one.class_id[0]]
            overlaps = box_iou(one.xyxy, alike.xyxy)[0]
            if overlaps.max(initial=0) < 0.5:
                lost += 1
                continue
            partner = alike[int(overlaps.argmax())]
            shifts.append(abs(partner.confidence[0] - one.confidence[0]))
            corners.append(np.abs(partner.xyxy - one.xyxy).max())
    moved = (
        f"{np.mean(shifts):.2g} | {max(shifts):.2g} | {max(corners):.3g}" if shifts else "- | - | -"
    )
    shown = sum(int((ours.confidence > SHOWN).sum()) for ours in found)
    return f"{moved} | {lost} | {shown} | {sum(map(len, found)):,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="pjreddie's libdarknet.so")
    parser.add_argument("pictures", nargs="+")
    parser.add_argument("--stb", type=Darknet, help="any libdarknet.so built without OpenCV")
    args = parser.parse_args()
    paths = list_pictures(args.pictures)
    with Darknet(args.library) as darknet:
        load_into(darknet, MODEL)
        expected = [darknet.run(read_picture(path), LOWEST, IOU).detections for path in paths]
    if args.stb:
        load_into(args.stb, MODEL)
    print(f"| Darknet | {row(expected, expected)} |")
    for name, pipeline in pipelines(args.stb).items():
        print(f"| {name} | {row(expected, list(pipeline.run(paths)))} |", flush=True)


if __name__ == "__main__":
    main()
