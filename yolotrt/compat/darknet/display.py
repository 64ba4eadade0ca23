"""Prints and draws predictions, to the same characters and pixels as `darknet.py`."""

from __future__ import annotations

import random
from collections.abc import Iterable, Mapping
from typing import Any

from yolotrt.compat.darknet.boxes import Box, Prediction
from yolotrt.compat.opencv import opencv

Colour = tuple[int, ...]

# Darknet's labels say left and top, but the numbers are those of the centre.
_COORDINATES = "    (left_x: {:.0f}   top_y:  {:.0f}   width:   {:.0f}   height:  {:.0f})"


def bbox2points(bbox: Box) -> tuple[int, int, int, int]:
    """Left, top, right and bottom in whole pixels, from the centre, width and height."""
    x, y, half_width, half_height = bbox[0], bbox[1], bbox[2] / 2, bbox[3] / 2
    left, top, right, bottom = x - half_width, y - half_height, x + half_width, y + half_height
    return round(left), round(top), round(right), round(bottom)


def class_colors(names: Iterable[str]) -> dict[str, Colour]:
    """A colour for each name, drawn from the `random` module so that its seed fixes them."""
    return {name: tuple(random.randrange(256) for _ in range(3)) for name in names}


def print_detections(detections: Iterable[Prediction], coordinates: bool = False) -> None:
    """Print a line for each prediction, with its box if `coordinates`."""
    lines = [
        f"{name}: {confidence}%" + (_COORDINATES.format(*box) if coordinates else "")
        for name, confidence, box in detections
    ]
    print("", "Objects:", *lines, sep="\n")


def draw_boxes(detections: Iterable[Prediction], image: Any, colors: Mapping[str, Colour]) -> Any:
    """Draw on a NumPy array in place, with OpenCV, and return the array."""
    cv2 = opencv("draw_boxes")
    for name, confidence, box in detections:
        corners, colour = bbox2points(box), colors[name]
        caption, origin = f"{name} [{float(confidence):.2f}]", (corners[0], corners[1] - 5)
        cv2.rectangle(image, corners[:2], corners[2:], colour)
        cv2.putText(image, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, thickness=2)
    return image
