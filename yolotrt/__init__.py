"""Darknet's own detections, on TensorRT."""

from yolotrt.detections import Detections
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError

__version__ = "0.1.0"
__all__ = ["Detections", "Detector", "YoloTrtError"]
