"""Golden files: what a real Darknet or yolotrt detected, and on which model and pictures.

docs/regression.md describes the format. Every later release must open version 1.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from yolotrt import checked_json, files
from yolotrt.checked_json import FileName, Finite
from yolotrt.darknet.spec import Spec
from yolotrt.darknet.variants import VARIANTS
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.overwrite import Kind
from yolotrt.vision.pictures import MAX_PIXELS, Pixels

FORMAT = "yolotrt-golden"
VERSION = 1
MAX_SEED = 2**32 - 1
MAX_BYTES = 256 << 20
LIBRARY = "libdarknet"
SNAPSHOT = "yolotrt"
IMPORTED = ("out", "ext_output")

GOLDEN = Kind("a golden file", lambda path: bool(read_golden(path)))

Row = tuple[int, float, Sequence[float]]
"""Class number, score and corners."""


@dataclass(frozen=True)
class Tolerance:
    """How far a score, and each corner in pixels, may be from the expected one."""

    score: float = 1e-4
    pixels: float = 0.05

    def __add__(self, other: Tolerance) -> Tolerance:
        return Tolerance(self.score + other.score, self.pixels + other.pixels)


EXACT = Tolerance(0.0, 0.0)


@dataclass(frozen=True)
class GoldenModel:
    cfg: Path | str
    """A file, or the name of a built-in model."""
    weights: Path | None
    """None for a built-in model's official weights, and for seeded ones."""
    seed: int | None
    size: tuple[int, int]
    cfg_sha256: str
    weights_sha256: str


@dataclass(frozen=True)
class GoldenPicture:
    path: Path
    sha256: str
    pixels_sha256: str | None
    """Of the pixels that Darknet was given, where they are known."""
    detections: Detections


@dataclass(frozen=True)
class Golden:
    source: str
    """`LIBRARY`, `SNAPSHOT`, or the kind of output that was `IMPORTED`."""
    darknet: str
    model: GoldenModel
    conf: float
    iou: float
    rounding: Tolerance
    """What the source's own rounding may have taken off, to be added to any tolerance."""
    names: tuple[str, ...]
    pictures: tuple[GoldenPicture, ...]
    made_with: str | None = None
    """For a snapshot: the release, runtime and precision."""


def rounding_in(spec: Spec) -> Tolerance:
    """A corner that lies near half a pixel may be rounded either way."""
    return Tolerance(0.0, 1.0) if spec.whole_pixels else EXACT


def pixels_sha256(pixels: Pixels) -> str:
    return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()


def detections_from(
    rows: Iterable[Row], names: tuple[str, ...], width: int, height: int
) -> Detections:
    best_first = sorted(rows, key=lambda row: -row[1])
    classes, scores, boxes = ([row[column] for row in best_first] for column in range(3))
    return Detections(boxes, scores, classes, names, width, height)


_Digest = Annotated[str, Meta(pattern=r"\A[0-9a-fA-F]{64}\Z")]
_Side = Annotated[int, Meta(ge=1, le=MAX_PIXELS)]
_Fraction = Annotated[float, Meta(ge=0, le=1)]
Score = Annotated[float, Meta(ge=0, le=3.4e38)]
"""Some kinds of head give scores above 1."""


class _Header(Struct):
    version: Annotated[int, Meta(ge=1, le=1_000_000)]


class _StoredRounding(Struct):
    score: Annotated[float, Meta(ge=0, le=0.01)]
    pixels: Annotated[float, Meta(ge=0, le=1000)]


class _StoredModel(Struct):
    size: tuple[_Side, _Side]
    cfg_sha256: _Digest
    weights_sha256: _Digest
    built_in: Annotated[str, Meta(pattern=r"\A[\w.-]+\Z")] | None = None
    cfg: FileName | None = None
    weights: FileName | None = None
    seed: Annotated[int, Meta(ge=0, le=MAX_SEED)] | None = None


class _StoredPicture(Struct):
    path: FileName
    sha256: _Digest
    width: _Side
    height: _Side
    detections: list[tuple[int, Any, Score, Finite, Finite, Finite, Finite]]
    pixels_sha256: _Digest | None = None


class _Stored(Struct):
    source: str
    darknet: str
    conf: _Fraction
    iou: _Fraction
    rounding: _StoredRounding
    model: _StoredModel
    names: tuple[str, ...]
    pictures: Annotated[list[_StoredPicture], Meta(min_length=1)]
    made_with: str | None = None


def read_golden(path: files.PathLike) -> Golden:
    """Read a golden file. Its paths are relative to its folder; unknown keys are ignored."""
    stored, folder = _read_stored(path), Path(path).resolve().parent
    model = stored.model

    def located(name: str) -> Path:
        return Path(os.path.normpath(folder / name))

    described = GoldenModel(
        cfg=model.built_in or located(str(model.cfg)),
        weights=located(model.weights) if model.weights else None,
        seed=model.seed,
        size=model.size,
        cfg_sha256=model.cfg_sha256.lower(),
        weights_sha256=model.weights_sha256.lower(),
    )
    pictures = []
    for picture in stored.pictures:
        rows = ((row[0], row[2], row[3:]) for row in picture.detections)
        found = detections_from(rows, stored.names, picture.width, picture.height)
        pixels = picture.pixels_sha256 and picture.pixels_sha256.lower()
        pictures.append(GoldenPicture(located(picture.path), picture.sha256.lower(), pixels, found))
    return Golden(
        source=stored.source,
        darknet=stored.darknet,
        model=described,
        conf=stored.conf,
        iou=stored.iou,
        rounding=Tolerance(stored.rounding.score, stored.rounding.pixels),
        names=stored.names,
        pictures=tuple(pictures),
        made_with=stored.made_with,
    )


def _read_stored(path: files.PathLike) -> _Stored:
    text = files.read_text(path, MAX_BYTES)
    if '"relative_coordinates"' in text[:4096] or "Predicted in" in text[:100_000]:
        remedy = "if Darknet wrote it, convert it with `yolotrt record --import`"
    elif text.startswith('{"source":') or '"image_id"' in text[:4096]:
        remedy = "if it holds results to check, give it as --detections after a golden file"
    else:
        remedy = "restore the file, or make it again with `yolotrt record`"
    document = checked_json.parse(text, path, remedy)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise YoloTrtError(f"{path}: is not a golden file; {remedy}")
    if (version := checked_json.convert(document, _Header, path, remedy).version) > VERSION:
        raise YoloTrtError(
            f"{path}: is a golden file of version {version}, and this release reads up to"
            f" {VERSION}; upgrade yolotrt"
        )
    stored = checked_json.convert(document, _Stored, path, remedy)
    for place, fault in _faults(stored):
        raise checked_json.wrong(path, place, fault, remedy)
    return stored


def _faults(stored: _Stored) -> Iterator[tuple[str, str]]:
    """The place and description of each fault that types cannot express."""
    if stored.darknet not in VARIANTS:
        yield "darknet", f"expected one of {', '.join(VARIANTS)}, got {stored.darknet!r}"
    if not (stored.model.built_in or stored.model.cfg):
        yield "model", "has neither `cfg` nor `built_in`"
    for number, picture in enumerate(stored.pictures):
        for index, row in enumerate(picture.detections):
            if not 0 <= row[0] < len(stored.names):
                fault = f"expected a class from 0 to {len(stored.names) - 1}, got {row[0]}"
                yield f"pictures[{number}].detections[{index}][0]", fault


def write_golden(golden: Golden, path: files.PathLike) -> None:
    """Write a golden file with one detection a line, so that it reads and diffs well."""
    folder, model = Path(path).resolve().parent, golden.model

    def relative(file: Path) -> str:
        whole = file.parent.resolve() / file.name
        same_drive = whole.drive == folder.drive  # Windows has no relative path between drives
        return PurePath(os.path.relpath(whole, folder) if same_drive else whole).as_posix()

    described = {
        "built_in": model.cfg if isinstance(model.cfg, str) else None,
        "cfg": relative(model.cfg) if isinstance(model.cfg, Path) else None,
        "weights": model.weights and relative(model.weights),
        "seed": model.seed,
        "size": model.size,
        "cfg_sha256": model.cfg_sha256,
        "weights_sha256": model.weights_sha256,
    }
    pictures = [
        {
            "path": relative(picture.path),
            "sha256": picture.sha256,
            "pixels_sha256": picture.pixels_sha256,
            "width": picture.detections.width,
            "height": picture.detections.height,
            "detections": [
                (
                    row["class_id"],
                    row["class_name"],
                    round(row["confidence"], 7),
                    *(round(corner, 3) for corner in row["xyxy"]),
                )
                for row in picture.detections.to_dicts()
            ],
        }
        for picture in golden.pictures
    ]
    document = {
        "format": FORMAT,
        "version": VERSION,
        "source": golden.source,
        "made_with": golden.made_with,
        "darknet": golden.darknet,
        "conf": golden.conf,
        "iou": golden.iou,
        "rounding": {"score": golden.rounding.score, "pixels": golden.rounding.pixels},
        "model": described,
        "names": golden.names,
        "pictures": pictures,
    }
    # A file name's undecodable bytes come out as JSON's own \udcXX escapes.
    data = (_laid_out(document) + "\n").encode(errors="backslashreplace")
    if len(data) > MAX_BYTES:
        raise YoloTrtError(
            f"{path}: would be over the limit of {MAX_BYTES:,} bytes; record fewer pictures a"
            " file, or raise --conf"
        )
    with files.writing(path) as file:
        file.write(data)


def _laid_out(value: object, margin: str = "") -> str:
    """JSON in which dictionaries and lists take a line an entry, and tuples stay on one line."""
    inner = margin + "  "
    if isinstance(value, dict):
        brackets = "{}"
        lines = [f'"{key}": {_laid_out(v, inner)}' for key, v in value.items() if v is not None]
    elif isinstance(value, list) and value:
        brackets, lines = "[]", [_laid_out(entry, inner) for entry in value]
    else:
        return json.dumps(value, ensure_ascii=False)
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{margin}{brackets[1]}"
