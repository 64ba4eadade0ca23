"""The Darknet importer of OpenCV 4's `cv2.dnn`, with its results, on yolotrt's runtimes.

Every other name, such as `blobFromImage` and `NMSBoxes`, is that of the installed `cv2.dnn`.

Example:
    from yolotrt.compat import dnn

    model = dnn.DetectionModel(dnn.readNetFromDarknet("my.cfg", "my.weights"))
    model.setInputParams(scale=1 / 255, size=(416, 416), swapRB=True)
    class_ids, confidences, boxes = model.detect(frame, 0.25, 0.45)
"""

from __future__ import annotations

from typing import Any

from yolotrt.compat.dnn.compiling import CONSTANTS
from yolotrt.compat.dnn.detection_model import DetectionModel
from yolotrt.compat.dnn.net import Net
from yolotrt.compat.dnn.reading import readNet, readNetFromDarknet
from yolotrt.compat.opencv import opencv

__all__ = ["DetectionModel", "Net", "readNet", "readNetFromDarknet"]


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return CONSTANTS[name] if name in CONSTANTS else getattr(opencv(f"dnn.{name}").dnn, name)
