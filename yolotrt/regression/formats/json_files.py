"""Reads results in JSON: `detect`'s lines, AlexeyAB's `-out` list, and COCO's list."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import astuple

from yolotrt import checked_json, files
from yolotrt.checked_json import FileName, Finite
from yolotrt.darknet.formats.datasets import COCO_IDS, LOWEST_JSON_SCORE
from yolotrt.errors import YoloTrtError
from yolotrt.regression.formats.output import (
    NO_SCORE,
    Entry,
    Output,
    corners,
    rounding_of,
)
from yolotrt.regression.golden import Row, Score, Tolerance

_NOT_SPACE = re.compile(r"\S")
# Darknet does not escape these two strings. Its spacing tells them from any formatter's.
_RAW_FILENAME = re.compile(r'^( "filename":")(.*)(", ?\r?)$', re.MULTILINE)
_RAW_NAME = re.compile(r'^(  \{"class_id":\d+, "name":")(.*)(", "relative_coord)', re.MULTILINE)

_Coordinate = Annotated[float, Meta(ge=-1e20, le=1e20)]
_Number = Annotated[int, Meta(ge=-(2**31), lt=2**31)]


def read_json_list(text: str, path: files.PathLike, classes: int) -> Output:
    """The first item's keys tell the format. `classes` is the model's number of them."""
    for pattern in (_RAW_FILENAME, _RAW_NAME):
        text = pattern.sub(lambda raw: raw[1] + json.dumps(raw[2])[1:-1] + raw[3], text)
    listed = checked_json.parse(text, path, "give the whole file, as its program wrote it")
    if listed and "objects" in listed[0]:
        return _read_darknet_json(listed, path)
    if listed and "detections" in listed[0]:
        return _from_frames((f"{path}[{index}]", frame) for index, frame in enumerate(listed))
    return _read_coco(listed, path, classes)


class _Detection(Struct):
    class_id: _Number
    xyxy: tuple[Finite, Finite, Finite, Finite]
    confidence: Score | None = None
    class_name: str | None = None


class _Frame(Struct):
    detections: list[_Detection]
    source: str | None = None
    frame: _Number | None = None


def read_json_lines(text: str, where: object) -> Output:
    """What `detect --format json` prints. An object may also be spread over several lines."""

    def frames() -> Iterator[tuple[str, Any]]:
        decoder, position, line, counted_to = json.JSONDecoder(), 0, 1, 0
        while start := _NOT_SPACE.search(text, position):
            line, counted_to = line + text.count("\n", counted_to, start.start()), start.start()
            try:
                frame, position = decoder.raw_decode(text, start.start())
            except (ValueError, RecursionError) as error:
                raise YoloTrtError(
                    f"{where}: is not valid JSON ({error}); give whole lines, with no other output"
                    " among them"
                ) from error
            yield f"{where}:{line}", frame

    return _from_frames(frames())


def _from_frames(frames: Iterator[tuple[str, Any]]) -> Output:
    entries, named_classes = [], set()
    for where, value in frames:
        remedy = "write each picture's results as `detect --format json` does"
        frame = checked_json.convert(value, _Frame, where, remedy)
        rows: list[Row] = [(d.class_id, _score(d.confidence), d.xyxy) for d in frame.detections]
        named_classes |= {(d.class_id, d.class_name) for d in frame.detections if d.class_name}
        entries.append(Entry(frame.source, frame.frame, rows))
    return Output("JSON lines", entries, named_classes=frozenset(named_classes))


class _RelativeBox(Struct):
    center_x: _Coordinate
    center_y: _Coordinate
    width: _Coordinate
    height: _Coordinate


class _DarknetObject(Struct):
    class_id: _Number
    relative_coordinates: _RelativeBox
    confidence: Score | None = None
    name: str | None = None


class _DarknetFrame(Struct):
    objects: list[_DarknetObject]
    filename: FileName | None = None
    frame_id: _Number | None = None


def _read_darknet_json(listed: Any, path: files.PathLike) -> Output:
    remedy = "give the whole file that `darknet detector test -out` wrote for this model"
    entries, named_classes = [], set()
    for frame in checked_json.convert(listed, list[_DarknetFrame], path, remedy):
        rows: list[Row] = []
        for found in frame.objects:
            box = corners(*astuple(found.relative_coordinates))
            rows.append((found.class_id, _score(found.confidence), box))
        named_classes |= {(found.class_id, found.name) for found in frame.objects if found.name}
        entries.append(Entry(frame.filename, frame.frame_id, rows))
    return Output(
        "out",
        entries,
        Tolerance(5e-7, 7.5e-7),  # six decimals: half a unit on the centre, a quarter on the size
        relative=True,
        lowest_conf=LOWEST_JSON_SCORE,
        first_frame=1,
        named_classes=frozenset(named_classes),
    )


class _CocoResult(Struct):
    image_id: int | str
    category_id: _Number
    bbox: tuple[_Coordinate, _Coordinate, _Coordinate, _Coordinate]
    score: Score | None = None


def _read_coco(listed: Any, path: files.PathLike, classes: int) -> Output:
    remedy = "give COCO results, with image_id, category_id, bbox and score for each detection"
    results = checked_json.convert(listed, list[_CocoResult], path, remedy)
    gapped = {category: number for number, category in enumerate(COCO_IDS)}
    by_image: dict[int | str, list[Row]] = {}
    for result in results:
        category, (left, top, width, height) = result.category_id, result.bbox
        # An id that COCO skips gets a negative class, so that it can match nothing.
        number = (
            gapped.get(category, -1 - abs(category)) if classes <= len(gapped) else category - 1
        )
        row = number, _score(result.score), (left, top, left + width, top + height)
        by_image.setdefault(result.image_id, []).append(row)
    entries = []
    for image, rows in by_image.items():
        frame = re.search(r"(?:^|#)(\d{1,18})$", str(image))  # `detect` writes video.mp4#12
        entries.append(Entry(image, int(frame[1]) if frame else None, rows))
    rounding = Tolerance(
        rounding_of([_score(result.score) for result in results], 2),
        2 * rounding_of([side for result in results for side in result.bbox], 0),
    )
    first = 0 if any("#" in str(image) for image in by_image) else None
    return Output("COCO", entries, rounding, first_frame=first, lists_empty=False, may_clip=True)


def _score(given: float | None) -> float:
    return NO_SCORE if given is None else given
