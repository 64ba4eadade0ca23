"""The formats in which results are printed."""

from __future__ import annotations

import re

from yolotrt.detections import Detections
from yolotrt.media import Frame
from yolotrt.media.listing import PICTURE_SUFFIXES
from yolotrt.overwrite import Kind
from yolotrt.results import result_json
from yolotrt.text import printable


class Format:
    """Turns results into text: `opening`, each frame's `entry`, then `closing`."""

    opening = closing = ""
    kind: Kind
    """Recognises a file that this format wrote."""
    any_order = False
    """Whether entries may be made in any order and thread, and so be a frame's `description`."""

    def entry(self, frame: Frame, found: Detections) -> str:
        raise NotImplementedError


class Text(Format):
    """For people. A heading names each frame, unless there is only one picture."""

    # Notes and scripts have lines that start with # too, so a heading must name a source.
    _SUFFIXES = "|".join(map(re.escape, PICTURE_SUFFIXES)).encode()
    _HEADING = rb"# (-|\w+://.*|.*, frame \d+|.*(?i:%b))" % _SUFFIXES
    _DETECTION = rb".*: \d+% \(-?\d+, -?\d+, -?\d+, -?\d+\)"
    kind = Kind.of_lines("yolotrt's results as text", _HEADING, _DETECTION, besides=rb"# .*")
    any_order = True

    def __init__(self, headings: bool) -> None:
        self._headings = headings

    def entry(self, frame: Frame, found: Detections) -> str:
        lines = []
        if frame.fps is not None:
            lines.append(f"# {printable(frame.source)}, frame {frame.index}\n")
        elif self._headings:
            lines.append(f"# {printable(frame.source)}\n")
        for row in found.to_dicts():
            name = printable(row["class_name"])
            track = f" #{row['track_id']}" if "track_id" in row else ""
            box = ", ".join([str(round(corner)) for corner in row["xyxy"]])
            lines.append(f"{name}{track}: {row['confidence']:.0%} ({box})\n")
        return "".join(lines)


class JsonLines(Format):
    kind = Kind.of_lines(
        "yolotrt's results as JSON lines",
        rb'\{"source": ".*?", "frame": \d+, .*?"width": \d+, "height": \d+, "detections": \[.*\]\}',
    )
    any_order = True

    def entry(self, frame: Frame, found: Detections) -> str:
        return result_json(frame, found).decode() + "\n"
