"""The formats of AlexeyAB's Darknet, laid out as it lays them out."""

from __future__ import annotations

import json
import math
import time
from typing import Any

from yolotrt.cli.outputs.formats import Format
from yolotrt.darknet.formats.datasets import COCO_IDS, HIDDEN, LOWEST_JSON_SCORE, coco_image_id
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.media import Frame
from yolotrt.text import printable

Row = dict[str, Any]


class ExtOutput(Format):
    """`-ext_output`: boxes from left to right, each with its best class first."""

    def __init__(self) -> None:
        self._since = time.perf_counter()

    def entry(self, frame: Frame, found: Detections) -> str:
        now = time.perf_counter()
        taken, self._since = 1000 * (now - self._since), now
        lines = [f"{printable(frame.source)}: Predicted in {taken:f} milli-seconds.\n"]
        for rows in sorted(_by_box(found.to_dicts()), key=lambda rows: rows[0]["xyxy"][0]):
            if (best := next(filter(_is_shown, rows), None)) is None:
                continue
            left, top, right, bottom = best["xyxy"]
            x, y, width, height = map(_c_round, (left, top, right - left, bottom - top))
            box = f"(left_x: {x}   top_y: {y}   width: {width}   height: {height})"
            for row in sorted(rows, key=lambda row: (row is not best, row["class_id"])):
                lines.append(f"{printable(row['class_name'])}: {row['confidence']:.0%}\t{box}\n")
        return "".join(lines)


class DarknetJson(Format):
    """`-out`, but with names and paths escaped, so that it is always JSON."""

    opening, closing = "[\n", "\n]"

    def __init__(self) -> None:
        self._count = 0

    def entry(self, frame: Frame, found: Detections) -> str:
        self._count += 1
        objects = []
        for row in found.to_dicts():
            if _is_shown(row) and row["confidence"] > LOWEST_JSON_SCORE:
                x, y, width, height = _relative(row, found)
                objects.append(
                    f'  {{"class_id":{row["class_id"]}, "name":{json.dumps(row["class_name"])},'
                    f' "relative_coordinates":{{"center_x":{x:f}, "center_y":{y:f},'
                    f' "width":{width:f}, "height":{height:f}}},'
                    f' "confidence":{row["confidence"]:f}}}'
                )
        return (
            ("" if self._count == 1 else ", \n")
            + f'{{\n "frame_id":{self._count}, \n "filename":{json.dumps(frame.source)}, \n'
            + ' "objects": [ \n'
            + ", \n".join(objects)
            + "\n ] \n}"
        )


class Coco(Format):
    """The results file of `detector valid` with `eval=coco`."""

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
        gapped = len(found.names) <= len(COCO_IDS)
        text = []
        for row in found.clip().to_dicts():
            left, top, right, bottom = row["xyxy"]
            category = COCO_IDS[row["class_id"]] if gapped else row["class_id"] + 1
            text.append(
                f'{self._separator}{{"image_id":{json.dumps(image_id)}, "category_id":{category},'
                f' "bbox":[{left:f}, {top:f}, {right - left:f}, {bottom - top:f}],'
                f' "score":{row["confidence"]:f}}}'
            )
            self._separator = ",\n"
        return "".join(text)


def label_text(found: Detections) -> str:
    """`-save_labels`: each box once, under its best class."""
    return "".join(
        "{} {:.4f} {:.4f} {:.4f} {:.4f}\n".format(best["class_id"], *_relative(best, found))
        for best, *_ in _by_box(found.to_dicts())
    )


def _by_box(rows: list[Row]) -> list[list[Row]]:
    boxes: dict[tuple[float, ...], list[Row]] = {}
    for row in rows:
        boxes.setdefault(tuple(row["xyxy"]), []).append(row)
    return list(boxes.values())


def _is_shown(row: Row) -> bool:
    return not row["class_name"].startswith(HIDDEN)


def _relative(row: Row, found: Detections) -> tuple[float, float, float, float]:
    left, top, right, bottom = row["xyxy"]
    return (
        (left + right) / 2 / found.width,
        (top + bottom) / 2 / found.height,
        (right - left) / found.width,
        (bottom - top) / found.height,
    )


def _c_round(value: float) -> str:
    return f"{math.copysign((abs(value) + 0.5) // 1, value):4.0f}"
