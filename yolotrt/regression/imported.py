"""Reads the results that another program wrote to one file.

These are AlexeyAB's `-out` JSON and `-ext_output` text, `detect`'s JSON lines, and COCO results.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import astuple

from yolotrt import checked_json, files
from yolotrt.checked_json import FileName, Finite
from yolotrt.darknet.formats.datasets import COCO_IDS, LOWEST_JSON_SCORE
from yolotrt.errors import YoloTrtError
from yolotrt.regression.golden import EXACT, MAX_BYTES, Row, Score, Tolerance
from yolotrt.text import printable

NO_SCORE = math.nan

_LIST = re.compile(r"\s*\[\s*(\{|\]|$)")
_OBJECT = re.compile(r"\s*\{")
_NOT_SPACE = re.compile(r"\S")
# Darknet does not escape these two strings. Its spacing tells them from any formatter's.
_RAW_FILENAME = re.compile(r'^( "filename":")(.*)(", ?\r?)$', re.MULTILINE)
_RAW_NAME = re.compile(r'^(  \{"class_id":\d+, "name":")(.*)(", "relative_coord)', re.MULTILINE)
_PROMPT = "Enter Image Path:"
_SCORE = re.compile(r": (\d{1,3})%$")
_BOX = re.compile(
    r"\(left_x:\s*{0}\s+top_y:\s*{0}\s+width:\s*{0}\s+height:\s*{0}\)".format(r"(-?\d{1,30})")
)

_Coordinate = Annotated[float, Meta(ge=-1e20, le=1e20)]
_Number = Annotated[int, Meta(ge=-(2**31), lt=2**31)]


class Entry(NamedTuple):
    """The results for one picture or frame."""

    name: str | int | None
    """The picture's path as the program was given it, a label file's stem, or a COCO image id."""
    frame: int | None
    rows: list[Row]


@dataclass(frozen=True)
class Output:
    """A program's results, and what their format leaves out of them."""

    source: str
    """The format's name."""
    entries: list[Entry]
    rounding: Tolerance = EXACT
    relative: bool = False
    """Whether corners, and their rounding, are fractions of the picture and not pixels."""
    lowest_conf: float = 0.0
    first_frame: int | None = 0
    """The number of the first frame, or None if programs differ in that."""
    lists_empty: bool = True
    """Whether a picture without detections has an entry."""
    may_clip: bool = False
    best_class_only: bool = False
    called: frozenset[tuple[int, str]] = frozenset()
    """Each class number that came with a name, and that name."""
    unknown_names: tuple[str, ...] = ()
    """Class names that the model lacks. They are numbered on from its last class."""

    @cached_property
    def has_scores(self) -> bool:
        return any(not math.isnan(row[1]) for entry in self.entries for row in entry.rows)


def read_output(path: files.PathLike, names: tuple[str, ...]) -> Output:
    """Read any of the formats, told by the content. `names` are the model's classes."""
    text = files.read_text(path, MAX_BYTES)
    if _OBJECT.match(text):
        return read_json_lines(text, path)
    if not _LIST.match(text):
        return _read_text(text, path, names)
    for pattern in (_RAW_FILENAME, _RAW_NAME):
        text = pattern.sub(lambda raw: raw[1] + json.dumps(raw[2])[1:-1] + raw[3], text)
    listed = checked_json.parse(text, path, "give the whole file, as its program wrote it")
    if listed and "objects" in listed[0]:
        return _read_darknet_json(listed, path)
    if listed and "detections" in listed[0]:
        return _from_frames((f"{path}[{index}]", frame) for index, frame in enumerate(listed))
    return _read_coco(listed, path, len(names))


def rounding_of(values: Sequence[float], fewest_decimals: int) -> float:
    """Half a unit of the last decimal, for formats whose writers differ in how many they print."""
    array = np.array(values, np.float64)
    array = array[np.isfinite(array)]
    if not array.size:
        return 0.0
    whole = (n for n in range(fewest_decimals, 6) if np.array_equal(array.round(n), array))
    return 0.5 * 10.0 ** -next(whole, 6)


def corners(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    """Of a box given by its centre and size."""
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def class_numbers(names: tuple[str, ...]) -> dict[str, list[int]]:
    """The classes that bear each name, for the formats that give names alone."""
    numbers: dict[str, list[int]] = {}
    for number, name in enumerate(names):
        numbers.setdefault(name.strip(), []).append(number)
    return numbers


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
    entries, called = [], set()
    for where, value in frames:
        remedy = "write each picture's results as `detect --format json` does"
        frame = checked_json.convert(value, _Frame, where, remedy)
        rows: list[Row] = [(d.class_id, _score(d.confidence), d.xyxy) for d in frame.detections]
        called |= {(d.class_id, d.class_name) for d in frame.detections if d.class_name}
        entries.append(Entry(frame.source, frame.frame, rows))
    return Output("JSON lines", entries, called=frozenset(called))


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
    entries, called = [], set()
    for frame in checked_json.convert(listed, list[_DarknetFrame], path, remedy):
        rows: list[Row] = []
        for found in frame.objects:
            box = corners(*astuple(found.relative_coordinates))
            rows.append((found.class_id, _score(found.confidence), box))
        called |= {(found.class_id, found.name) for found in frame.objects if found.name}
        entries.append(Entry(frame.filename, frame.frame_id, rows))
    return Output(
        "out",
        entries,
        Tolerance(5e-7, 7.5e-7),  # six decimals: half a unit on the centre, a quarter on the size
        relative=True,
        lowest_conf=LOWEST_JSON_SCORE,
        first_frame=1,
        called=frozenset(called),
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


def _read_text(text: str, path: files.PathLike, names: tuple[str, ...]) -> Output:
    numbers = class_numbers(names)
    entries: list[Entry] = []
    for number, line in enumerate(files.split_lines(text), 1):
        picture, predicted, _ = line.rpartition(": Predicted in ")
        if predicted:
            entries.append(Entry(picture.rpartition(_PROMPT)[2].strip(), len(entries), []))
            continue
        label, bracket, rest = line.rpartition("(left_x:")
        label = (label if bracket else line).strip()
        score = _SCORE.search(label)
        if not score and not bracket:
            continue
        box = _BOX.fullmatch(bracket + rest.rstrip())
        if not (score and box and entries):
            raise YoloTrtError(
                f"{path}:{number}: {printable(line.strip()[:80])} is not a whole detection with"
                " its box, under its picture's line; give all that Darknet prints with -ext_output"
            )
        name = label[: score.start()].strip()
        if len(matching := numbers.get(name, [])) != 1:
            raise YoloTrtError(
                f"{path}:{number}: the model has {len(matching) or 'no'} classes called"
                f" {name[:80]!r}; give Darknet's names file with --names, or use -out JSON"
            )
        left, top, width, height = map(int, box.groups())
        row = matching[0], int(score[1]) / 100, (left, top, left + width, top + height)
        entries[-1].rows.append(row)
    # Whole percentages and pixels: the right edge is the sum of two rounded numbers.
    return Output("ext_output", entries, Tolerance(0.005, 1.0))
