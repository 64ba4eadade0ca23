"""Darknet's own detections, on TensorRT."""

import os

from yolotrt.detections import Detections
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError
from yolotrt.vision.pictures import RGB

# ONNX Runtime, which is imported later, otherwise reports its use to its maker over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.2.0"
__all__ = ["RGB", "Detections", "Detector", "YoloTrtError"]
