"""`cv2.dnn.DetectionModel`, for a Darknet model."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolotrt.compat.dnn.net import Net, per_channel
from yolotrt.compat.dnn.reading import readNet
from yolotrt.compat.nms import nms_corners
from yolotrt.compat.opencv import opencv
from yolotrt.darknet.ops import Array
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.base import NetworkInput


class DetectionModel:
    """Takes a frame, and gives each box with its best class.

    Args:
        model, config: A `Net`, or the weights and the cfg as for `readNet`.
        network: OpenCV's name for the argument if it is a `Net`.
        options: With files, arguments of `Detector`, such as `precision` and `runtime`.

    Example:
        model = DetectionModel("my.weights", "my.cfg")
        model.setInputParams(scale=1 / 255, size=(416, 416), swapRB=True)
        class_ids, confidences, boxes = model.detect(frame, 0.25, 0.45)
    """

    def __init__(
        self, model: Any = None, config: Any = "", *, network: Any = None, **options: Any
    ) -> None:
        net = network or model
        if isinstance(net, str | os.PathLike):
            net = readNet(net, config, **options)
        elif options:
            raise YoloTrtError(f"{', '.join(options)} cannot change a net; give them to readNet")
        if not isinstance(net, Net):
            raise YoloTrtError(
                "this DetectionModel runs Darknet models only; read one with this module's"
                " readNetFromDarknet, or use cv2.dnn.DetectionModel"
            )
        self._net, self._across_classes = net, False
        self._regions = net.regions(net.getUnconnectedOutLayersNames())
        for region in self._regions:  # OpenCV too turns the net's own NMS off for good
            region.nms_threshold = 0
        self.setInputParams()

    def setInputParams(
        self,
        scale: float = 1.0,
        size: Sequence[int] = (0, 0),
        mean: Any = 0,
        swapRB: bool = False,
        crop: bool = False,
    ) -> None:
        """How a frame becomes the input, as in `blobFromImage`. `size` is width and height."""
        self.setInputScale(scale).setInputSize(size).setInputMean(mean)
        self.setInputSwapRB(swapRB).setInputCrop(crop)

    def setInputSize(self, size: Any = None, height: int = 0, *, width: int = 0) -> DetectionModel:
        """Takes (width, height), or the two as arguments."""
        wide, high = size if np.ndim(size) else (size or width, height)
        self._size = int(wide), int(high)
        return self

    def setInputScale(self, scale: Any) -> DetectionModel:
        self._scale = np.full(3, scale) if np.ndim(scale) == 0 else scale
        return self

    def setInputMean(self, mean: Any) -> DetectionModel:
        self._mean = mean
        return self

    def setInputSwapRB(self, swapRB: bool) -> DetectionModel:
        self._swap = swapRB
        return self

    def setInputCrop(self, crop: bool) -> DetectionModel:
        self._crop = crop
        return self

    def setOutputNames(self, outNames: Sequence[str]) -> DetectionModel:
        self._regions = self._net.regions(outNames)
        return self

    def setNmsAcrossClasses(self, value: bool) -> DetectionModel:
        self._across_classes = bool(value)
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._across_classes

    def setPreferableBackend(self, backendId: int) -> DetectionModel:
        return self

    def setPreferableTarget(self, targetId: int) -> DetectionModel:
        self._net.setPreferableTarget(targetId)
        return self

    def enableWinograd(self, useWinograd: bool) -> DetectionModel:
        self._net.enableWinograd(useWinograd)
        return self

    def predict(self, frame: Any) -> tuple[Array, ...]:
        """What `Net.forward` gives for this frame."""
        return tuple(self._net.run(self._input(frame), self._size, self._regions))

    def detect(
        self, frame: Any, confThreshold: float = 0.5, nmsThreshold: float = 0.0
    ) -> tuple[Any, Any, Any]:
        """Class numbers, confidences and boxes, or three empty tuples if there are none.

        Args:
            frame: A NumPy array of any size.
            confThreshold: The least score. Scores up to the cfg's `thresh`, by default 0.2, are 0.
            nmsThreshold: The IoU above which NMS removes a box. 0 turns NMS off.

        A box is left, top, width and height in whole pixels, cut to the frame.
        """
        picture = self._input(frame)
        table = np.vstack(self._net.run(picture, self._size, self._regions, confThreshold))
        scores, least = table[:, 5:].max(axis=1), np.float32(confThreshold)
        passing = scores > least if nmsThreshold else scores >= least
        table, scores = table[passing], scores[passing]
        classes = table[:, 5:].argmax(axis=1)
        boxes = _whole_boxes(table[:, :4], frame.shape[1], frame.shape[0])
        kept = np.arange(len(table))
        if nmsThreshold:
            groups = np.zeros_like(classes) if self._across_classes else classes
            corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
            kept = nms_corners(corners, scores, groups, nmsThreshold)
            kept = kept[groups[kept].argsort(kind="stable")]
        if not len(kept):
            return (), (), ()
        return classes[kept].astype(np.int32), scores[kept], boxes[kept]

    def _input(self, frame: Any) -> Any:
        """The frame itself where the GPU can prepare it as asked, and otherwise its blob."""
        if not all(self._size):
            raise YoloTrtError("the input size is not set; call setInputSize or setInputParams")
        if not isinstance(frame, np.ndarray) or frame.ndim not in (2, 3):
            raise YoloTrtError("the frame is not an array of pixels; was the picture found?")
        runtime = self._net.compiled(self._size).runtime
        spec = runtime.spec
        if (channels := np.atleast_3d(frame).shape[2]) != spec.channels:
            raise YoloTrtError(
                f"the frame has {channels} channels, and {spec.name} takes {spec.channels};"
                " convert it with cv2.cvtColor"
            )
        scale, mean = per_channel(self._scale, channels), per_channel(self._mean, channels)
        plain = all(math.isclose(255 * x, 1, rel_tol=1e-6) for x in scale.flat) and not mean.any()
        if plain and runtime.gpu is not None and frame.dtype == np.uint8 and not self._crop:
            return frame if self._swap or channels == 1 else frame[..., ::-1]
        blob_of = opencv("DetectionModel").dnn.blobFromImage
        tensor = blob_of(
            frame, 1.0, self._size, mean.ravel().tolist(), bool(self._swap), bool(self._crop)
        )[0]
        tensor *= scale
        return NetworkInput(tensor)


def _whole_boxes(boxes: Array, width: int, height: int) -> NDArray[np.int32]:
    """OpenCV truncates the centre and the size, and moves a box that starts outside the frame."""
    sides = np.array([width, height], np.int32)
    pixels = (boxes * np.tile(sides, 2).astype(np.float32)).clip(max=1 << 30).astype(np.int32)
    corner = (pixels[:, :2] - pixels[:, 2:] // 2).clip(0, sides - 1)
    return np.hstack([corner, pixels[:, 2:].clip(1, sides - corner)])
