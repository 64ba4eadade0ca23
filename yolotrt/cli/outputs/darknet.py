"""The formats of AlexeyAB's Darknet, laid out as it lays them out."""

from __future__ import annotations

import time

from yolotrt.cli.outputs.formats import Format
from yolotrt.darknet.formats.datasets import coco_image_id
from yolotrt.darknet.formats.results import coco_results, console_lines, json_frame, predicted_line
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.media import Frame
from yolotrt.overwrite import Kind


class ExtOutput(Format):
    """What `detector test -ext_output` prints for each picture."""

    kind = Kind.of_lines(
        "yolotrt's results as ext_output",
        rb".*: Predicted in [\d.]+ milli-seconds\.",
        besides=rb".*: \d+%(\t\(left_x: .*\))?",
    )

    def __init__(self) -> None:
        self._since = time.perf_counter()

    def entry(self, frame: Frame, found: Detections) -> str:
        now = time.perf_counter()
        seconds, self._since = now - self._since, now
        return predicted_line(frame.source, seconds) + console_lines(found, boxes=True)


class DarknetJson(Format):
    """The JSON file of `-out`. That of `detector demo` has no `filenames`."""

    kind = Kind.starting_with("a JSON file of -out", rb'\[\n(\n\]\Z|\{\n "frame_id":1, \n )')
    opening, closing = "[\n", "\n]"

    def __init__(self, filenames: bool = True) -> None:
        self._filenames, self._count = filenames, 0

    def entry(self, frame: Frame, found: Detections) -> str:
        self._count += 1
        entry = json_frame(found, self._count, frame.source if self._filenames else None)
        return entry if self._count == 1 else f", \n{entry}"


class Coco(Format):
    """The results file of `detector valid` with `eval=coco`."""

    kind = Kind.starting_with(
        "yolotrt's results as coco",
        rb'\[\n(\n\]\n\Z|\{"image_id":[^\n]*, "category_id":\d+, "bbox":\[)',
    )
    opening, closing = "[\n", "\n]\n"

    def __init__(self) -> None:
        self._owners: dict[int | str, str] = {}
        self._separator = ""

    def entry(self, frame: Frame, found: Detections) -> str:
        image_id: int | str = f"{frame.source}#{frame.index}"
        if frame.fps is None:
            image_id = coco_image_id(frame.source)
            self._owners.setdefault(image_id, frame.source)
        if self._owners.get(image_id, frame.source) != frame.source:
            raise YoloTrtError(
                f"{frame.source}: has the image_id {image_id}, as {self._owners[image_id]} has;"
                " rename one, or use --format json"
            )
        text = []
        for result in coco_results(found, image_id):
            text.append(self._separator + result)
            self._separator = ",\n"
        return "".join(text)
