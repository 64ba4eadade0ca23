"""The formats in which results are printed."""

from __future__ import annotations

import json

from yolotrt.detections import Detections
from yolotrt.media import Frame
from yolotrt.text import printable


class Format:
    """Turns results into text: `opening`, each frame's `entry`, then `closing`."""

    opening = closing = ""

    def entry(self, frame: Frame, found: Detections) -> str:
        raise NotImplementedError


class Text(Format):
    """For people. A heading names each frame, unless there is only one picture."""

    def __init__(self, headings: bool) -> None:
        self._headings = headings

    def entry(self, frame: Frame, found: Detections) -> str:
        lines = []
        if frame.fps is not None:
            lines.append(f"# {printable(frame.source)}, frame {frame.index}\n")
        elif self._headings:
            lines.append(f"# {printable(frame.source)}\n")
        for row in found.to_dicts():
            box = ", ".join([str(round(corner)) for corner in row["xyxy"]])
            lines.append(f"{printable(row['class_name'])}: {row['confidence']:.0%} ({box})\n")
        return "".join(lines)


class JsonLines(Format):
    def entry(self, frame: Frame, found: Detections) -> str:
        fields = {
            "source": frame.source,
            "frame": frame.index,
            "width": found.width,
            "height": found.height,
            "detections": found.to_dicts(),
        }
        return json.dumps(fields) + "\n"
