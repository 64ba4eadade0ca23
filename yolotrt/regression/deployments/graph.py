"""An ONNX file that `export` wrote, run by ONNX Runtime on the CPU."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolotrt.darknet.spec import HeadSpec, Spec
from yolotrt.darknet.variants import find_variant
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.regression.deployments.base import Running, check_spec
from yolotrt.regression.golden import Golden
from yolotrt.regression.matching import nms_columns
from yolotrt.regression.verdict import Check
from yolotrt.runtimes.cpu import open_session
from yolotrt.vision.letterbox import network_input
from yolotrt.vision.nms import suppress
from yolotrt.vision.pictures import Pixels
from yolotrt.vision.postprocess import Postprocessor

_REMEDY = "give a file that `yolotrt export` wrote"
_NMS_OUTPUTS = {"count", "boxes", "scores", "classes", "candidates"}
_KEYS = {"names", "darknet", "size", "letterbox", "head_kind", "heads", "conf", "iou", "nms_beta"}
"""Of our metadata. Other tools may add keys whose values are not JSON."""


class Graph(Running):
    """`graph` is a file's path or a serialised graph, and errors call it `name`.

    What the graph leaves to the code round it, yolotrt does as the graph's metadata says.
    """

    spec: Spec
    advice = (
        "Check that it was exported from the golden file's model, size and Darknet; for fp16 or"
        " int8, set --score-tolerance and --box-tolerance"
    )

    def __init__(self, golden: Golden, graph: str | bytes, name: object) -> None:
        self.golden, self._name = golden, name
        try:
            self._session = open_session(graph)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise YoloTrtError(f"{name}: cannot be loaded ({_gist(error)}); {_REMEDY}") from error
        self._input = self._session.get_inputs()[0]
        self._outputs = {output.name: output.shape for output in self._session.get_outputs()}
        self._takes_pictures = self._input.type == "tensor(uint8)"
        self._has_nms = "count" in self._outputs
        self._beyond_cap = False
        self.has_candidates = not self._has_nms
        try:
            stored = self._session.get_modelmeta().custom_metadata_map
            self._metadata = {key: json.loads(stored[key]) for key in stored.keys() & _KEYS}
            self.spec = self._read_spec()
            wanted = _NMS_OUTPUTS if self._has_nms else {"boxes", "scores"}
            if self._takes_pictures and (absent := wanted - self._outputs.keys()):
                raise KeyError(min(absent))
            if self._has_nms:
                self.lowest_conf, self._iou = (float(self._metadata[k]) for k in ("conf", "iou"))
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise YoloTrtError(
                f"{name}: lacks the metadata or the outputs of an export ({error}); {_REMEDY}"
            ) from error

    def detect(self, path: Path, pixels: Pixels, conf: float, iou: float) -> Detections:
        size = pixels.shape[1], pixels.shape[0]
        if not self._takes_pictures:
            outputs = self._run(network_input(pixels, self.spec))
            heads = [outputs[head["output"]][-1] for head in self._metadata["heads"]]
            return Postprocessor(self.spec).from_heads(heads, size, conf, iou)
        outputs = self._run(np.atleast_3d(pixels))
        if self._has_nms:
            return self._final(outputs, size)
        return self._select(outputs["boxes"][-1], outputs["scores"][-1], size, conf, iou)

    def check(self) -> Check:
        check, golden = check_spec(self.golden, self.spec), self.golden
        if not self._has_nms:
            steps = "NMS" if self._takes_pictures else "resizing, decoding and NMS"
            return check.noting(f"the graph leaves {steps} to the code round it: here yolotrt's")
        if self._beyond_cap:
            check = check.noting("a picture has more candidates than its NMS takes; raise conf")
        if self.lowest_conf <= golden.conf and self._iou == golden.iou:
            return check
        mismatch = (
            f"it was exported at conf {self.lowest_conf:g} and iou {self._iou:g}; export it with"
            f" --conf {golden.conf:g} --iou {golden.iou:g} to check all of the golden file"
        )
        best = max(picture.detections.confidence.max(initial=0) for picture in golden.pictures)
        if 0 < best <= self.lowest_conf:
            return replace(check, problem=f"nothing can be compared: {mismatch}")
        return check.noting(mismatch)

    def _read_spec(self) -> Spec:
        metadata = self._metadata
        (width, height), variant = metadata["size"], find_variant(metadata["darknet"])
        spec = Spec(
            name=str(self._name),
            darknet=variant.name,
            width=int(width),
            height=int(height),
            channels=int(self._input.shape[3 if self._takes_pictures else 1]),
            letterbox=metadata["letterbox"],
            kind=metadata["head_kind"],
            heads=(),
            nms_beta=metadata["nms_beta"],
            names=tuple(metadata["names"]),
            resize=variant.resize,
            whole_pixels=variant.whole_pixels,
        )
        if self._takes_pictures:
            return spec
        heads: list[HeadSpec] = []
        for head in metadata["heads"]:
            _, channels, rows, columns = map(int, [0, *self._outputs[head["output"]][1:]])
            if channels != len(head["anchors"]) * spec.row_length:
                raise ValueError(f"{head['output']} has {channels} channels")
            anchors, layer = tuple(map(tuple, head["anchors"])), len(heads)
            heads.append(HeadSpec(layer, columns, rows, anchors, head["scale_x_y"], head["shift"]))
        return replace(spec, heads=tuple(heads))

    def _run(self, array: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """A graph of a fixed batch gets as many copies. The last is judged, as the least used."""
        batch = self._input.shape[0] if isinstance(self._input.shape[0], int) else 1
        try:
            outputs = self._session.run(None, {self._input.name: np.stack([array] * batch)})
        except Exception as error:
            raise YoloTrtError(
                f"{self._name}: cannot be run ({_gist(error)}); {_REMEDY}"
            ) from error
        return dict(zip(self._outputs, outputs, strict=True))

    def _select(
        self,
        boxes: NDArray[np.float32],
        scores: NDArray[np.float32],
        size: tuple[int, int],
        conf: float,
        iou: float,
    ) -> Detections:
        """Darknet's threshold and NMS, on every row's box and scores."""
        rows, classes = np.nonzero(scores > np.float32(conf))
        found = Detections(boxes[rows], scores[rows, classes], classes, self.spec.names, *size)
        found = found[np.argsort(-found.confidence, kind="stable")]
        with np.errstate(all="ignore"):
            return found[suppress(nms_columns(found), found.class_id, iou, self.spec.nms_beta)]

    def _final(self, outputs: dict[str, NDArray[Any]], size: tuple[int, int]) -> Detections:
        count = int(outputs["count"][-1, 0])
        boxes, scores, classes = (
            outputs[key][-1, :count] for key in ("boxes", "scores", "classes")
        )
        self._beyond_cap |= bool(outputs["candidates"][-1, 0] > outputs["scores"].shape[1])
        return Detections(boxes, scores, classes, self.spec.names, *size)


def _gist(error: Exception) -> str:
    return " ".join(str(error).rpartition(" : ")[2].split())[-150:].rstrip(".")
