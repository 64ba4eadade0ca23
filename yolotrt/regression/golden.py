"""Golden files: what a real Darknet detected, and on which model and pictures.

docs/regression.md describes the format. Every later release must open version 1.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from yolotrt import files
from yolotrt.darknet.variants import VARIANTS
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.fields import MAX_BYTES, Field
from yolotrt.vision.pictures import MAX_PIXELS, Pixels

FORMAT = "yolotrt-golden"
VERSION = 1
MAX_SEED = 2**32 - 1
LIBRARY = "libdarknet"

Row = tuple[int, float, Sequence[float]]
"""Class number, score and corners."""


@dataclass(frozen=True)
class Tolerance:
    """How far a score, and each corner in pixels, may be from the expected one."""

    score: float = 1e-4
    pixels: float = 0.05

    def __add__(self, other: Tolerance) -> Tolerance:
        return Tolerance(self.score + other.score, self.pixels + other.pixels)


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
    """`libdarknet`, or the kind of output that was imported: `out` or `ext_output`."""
    darknet: str
    model: GoldenModel
    conf: float
    iou: float
    rounding: Tolerance
    """What the source's own rounding may have taken off, to be added to any tolerance."""
    names: tuple[str, ...]
    pictures: tuple[GoldenPicture, ...]


def pixels_sha256(pixels: Pixels) -> str:
    return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()


def detections_from(
    rows: Iterable[Row], names: tuple[str, ...], width: int, height: int
) -> Detections:
    best_first = sorted(rows, key=lambda row: -row[1])
    return Detections(
        np.array([row[2] for row in best_first], np.float32).reshape(-1, 4),
        np.array([row[1] for row in best_first], np.float32),
        np.array([row[0] for row in best_first], np.int64),
        names,
        width,
        height,
    )


def read_golden(path: files.PathLike) -> Golden:
    """Read a golden file. Its paths are relative to its folder; unknown keys are ignored."""
    text = files.read_text(path, MAX_BYTES)
    if '"relative_coordinates"' in text[:4096] or "Predicted in" in text[:100_000]:
        remedy = "if Darknet wrote it, convert it with `yolotrt record --import`"
    else:
        remedy = "restore the file, or make it again with `yolotrt record`"
    root = Field.parse(text, path, remedy)
    if not isinstance(root.value, dict) or root["format"].value != FORMAT:
        raise YoloTrtError(f"{path}: is not a golden file; {remedy}")
    if (version := root["version"].integer(1, 1_000_000)) > VERSION:
        raise YoloTrtError(
            f"{path}: is a golden file of version {version}, and this release reads up to"
            f" {VERSION}; upgrade yolotrt"
        )
    folder = Path(path).resolve().parent
    names = tuple(name.text() for name in root["names"].items())
    pictures = tuple(_read_picture(entry, folder, names) for entry in root["pictures"].items())
    if not pictures:
        raise root["pictures"].wrong("a list of at least one picture")
    rounding = root["rounding"]
    return Golden(
        source=root["source"].text(),
        darknet=root["darknet"].text("|".join(VARIANTS), f"one of {', '.join(VARIANTS)}"),
        model=_read_model(root["model"], folder),
        conf=root["conf"].number(0, 1),
        iou=root["iou"].number(0, 1),
        rounding=Tolerance(rounding["score"].number(0, 0.01), rounding["pixels"].number(0, 1000)),
        names=names,
        pictures=pictures,
    )


def _read_model(model: Field, folder: Path) -> GoldenModel:
    width, height = (side.integer(1, MAX_PIXELS) for side in model["size"].items(2))
    built_in = model["built_in"]
    return GoldenModel(
        cfg=built_in.text(r"[\w.-]+", "a name") if built_in else _located(model["cfg"], folder),
        weights=_located(model["weights"], folder) if model["weights"] else None,
        seed=model["seed"].integer(0, MAX_SEED) if model["seed"] else None,
        size=(width, height),
        cfg_sha256=_digest(model["cfg_sha256"]),
        weights_sha256=_digest(model["weights_sha256"]),
    )


def _read_picture(picture: Field, folder: Path, names: tuple[str, ...]) -> GoldenPicture:
    rows: list[Row] = []
    for row in picture["detections"].items():
        class_id, _, score, *corners = row.items(7)
        box = [corner.number() for corner in corners]
        rows.append((class_id.integer(0, len(names) - 1), score.number(0), box))
    width, height = (picture[side].integer(1, MAX_PIXELS) for side in ("width", "height"))
    return GoldenPicture(
        path=_located(picture["path"], folder),
        sha256=_digest(picture["sha256"]),
        pixels_sha256=_digest(picture["pixels_sha256"]) if picture["pixels_sha256"] else None,
        detections=detections_from(rows, names, width, height),
    )


def _located(path: Field, folder: Path) -> Path:
    return Path(os.path.normpath(folder / path.path()))


def _digest(field: Field) -> str:
    return field.text("[0-9a-fA-F]{64}", "a SHA-256 in hexadecimal").lower()


def write_golden(golden: Golden, path: files.PathLike) -> None:
    """Write a golden file with one detection a line, so that it reads and diffs well."""
    folder, model = Path(path).resolve().parent, golden.model

    def relative(file: Path) -> str:
        return os.path.relpath(file.parent.resolve() / file.name, folder)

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
