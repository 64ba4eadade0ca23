"""One picture's detections, laid out as AlexeyAB's Darknet prints and saves them."""

from __future__ import annotations

import json
import math
from typing import Any

from yolotrt.darknet.formats.datasets import COCO_IDS, HIDDEN, LOWEST_JSON_SCORE
from yolotrt.detections import Detections
from yolotrt.text import printable

Row = dict[str, Any]


def predicted_line(source: str, seconds: float) -> str:
    return f"{printable(source)}: Predicted in {1000 * seconds:f} milli-seconds.\n"


def console_lines(found: Detections, boxes: bool) -> str:
    """What `detector test` prints: boxes from left to right, each with its best class first.

    `boxes` is its `-ext_output`.
    """
    lines = []
    for rows in sorted(by_box(found), key=lambda rows: rows[0]["xyxy"][0]):
        if (best := next(filter(_is_shown, rows), None)) is None:
            continue
        left, top, right, bottom = best["xyxy"]
        box = _box_text(*map(_c_round, (left, top, right - left, bottom - top))) if boxes else ""
        for row in sorted(rows, key=lambda row: (row is not best, row["class_id"])):
            lines.append(f"{_score_text(row)}{box}\n")
    return "".join(lines)


def demo_lines(found: Detections, boxes: bool) -> str:
    """What `detector demo` prints: one line a box, whose corner is cut to the picture."""
    lines = []
    for rows in by_box(found):
        if shown := sorted(filter(_is_shown, rows), key=lambda row: row["class_id"]):
            x, y, width, height = (min(side, 1) for side in relative_box(shown[0], found))
            left = max(int((x - width / 2) * found.width), 0)
            top = max(int((y - height / 2) * found.height), 0)
            box = _box_text(left, top, width * found.width, height * found.height) if boxes else ""
            lines.append(", ".join(f"{_score_text(row)} " for row in shown) + f"{box}\n")
    return "".join(lines)


def json_frame(found: Detections, frame_id: int, filename: str | None) -> str:
    """One entry of `-out`, but with names and paths escaped, so that it is always JSON."""
    objects = []
    for row in found.to_dicts():
        if _is_shown(row) and row["confidence"] > LOWEST_JSON_SCORE:
            x, y, width, height = relative_box(row, found)
            objects.append(
                f'  {{"class_id":{row["class_id"]}, "name":{json.dumps(row["class_name"])},'
                f' "relative_coordinates":{{"center_x":{x:f}, "center_y":{y:f},'
                f' "width":{width:f}, "height":{height:f}}},'
                f' "confidence":{row["confidence"]:f}}}'
            )
    named = "" if filename is None else f' "filename":{json.dumps(filename)}, \n'
    listed = ", \n".join(objects)
    return f'{{\n "frame_id":{frame_id}, \n{named} "objects": [ \n{listed}\n ] \n}}'


def coco_results(found: Detections, image_id: int | str) -> list[str]:
    """The JSON objects that `detector valid` writes with `eval=coco`."""
    gapped = len(found.names) <= len(COCO_IDS)
    results = []
    for row in found.clip().to_dicts():
        left, top, right, bottom = row["xyxy"]
        category = COCO_IDS[row["class_id"]] if gapped else row["class_id"] + 1
        results.append(
            f'{{"image_id":{json.dumps(image_id)}, "category_id":{category},'
            f' "bbox":[{left:f}, {top:f}, {right - left:f}, {bottom - top:f}],'
            f' "score":{row["confidence"]:f}}}'
        )
    return results


def voc_line(row: Row, found: Detections, image_id: str) -> str:
    """A line that `detector valid` writes with `eval=voc`, whose pixels count from 1."""
    left, top, right, bottom = (corner + 1 for corner in row["xyxy"])
    box = max(left, 1), max(top, 1), min(right, found.width), min(bottom, found.height)
    return "{} {:f} {:f} {:f} {:f} {:f}\n".format(image_id, row["confidence"], *box)


def by_box(found: Detections) -> list[list[Row]]:
    """Each box's rows, best first. It has several if it passes for several classes."""
    boxes: dict[tuple[float, ...], list[Row]] = {}
    for row in found.to_dicts():
        boxes.setdefault(tuple(row["xyxy"]), []).append(row)
    return [sorted(rows, key=lambda row: -row["confidence"]) for rows in boxes.values()]


def relative_box(row: Row, found: Detections) -> tuple[float, float, float, float]:
    """The centre, width and height, in fractions of the picture's sides."""
    left, top, right, bottom = row["xyxy"]
    return (
        (left + right) / 2 / found.width,
        (top + bottom) / 2 / found.height,
        (right - left) / found.width,
        (bottom - top) / found.height,
    )


def _is_shown(row: Row) -> bool:
    return not row["class_name"].startswith(HIDDEN)


def _score_text(row: Row) -> str:
    return f"{printable(row['class_name'])}: {row['confidence']:.0%}"


def _box_text(*box: float) -> str:
    return "\t(left_x: {:4.0f}   top_y: {:4.0f}   width: {:4.0f}   height: {:4.0f})".format(*box)


def _c_round(value: float) -> float:
    return math.copysign((abs(value) + 0.5) // 1, value)
