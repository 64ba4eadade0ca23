"""Makes a golden file from what AlexeyAB's `darknet detector test` wrote or printed."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from yolotrt import checked_json, files
from yolotrt.darknet.model import Model
from yolotrt.errors import YoloTrtError
from yolotrt.media.listing import listed
from yolotrt.media.source import Source
from yolotrt.regression.deployments.saved import as_result
from yolotrt.regression.formats import read_output
from yolotrt.regression.formats.output import Output
from yolotrt.regression.golden import (
    IMPORTED,
    Golden,
    GoldenPicture,
    Tolerance,
)
from yolotrt.regression.recording import describe_model, thresholds
from yolotrt.text import counted, printable
from yolotrt.vision.pictures import read_picture

log = logging.getLogger("yolotrt")


def import_output(
    path: Path,
    model: Model,
    pictures: Sequence[Path],
    conf: float | None = None,
    iou: float | None = None,
    *,
    seed: int | None = None,
) -> Golden:
    """Convert AlexeyAB's `-out` or `-ext_output`. `pictures` stand in for those that have moved."""
    conf, iou = thresholds(model, conf, iou)
    names = model.spec.names
    output = read_output(path, names)
    _check_importable(output, path, len(names))
    conf = max(conf, output.lowest_conf)
    by_name: dict[str, list[Path]] = {}
    for picture in pictures:
        by_name.setdefault(picture.name, []).append(picture)

    entries, pixels = [], 0.0
    for written, _, rows in output.entries:
        picture = _find_picture(str(written), path, by_name)
        height, width = read_picture(picture).shape[:2]
        result = as_result(output, rows, names, width, height)
        pixels = max(pixels, result.rounding.pixels)
        entries.append(GoldenPicture(picture, files.sha256(picture), None, result.found))
    if unused := sorted(set(pictures) - {entry.path for entry in entries}):
        log.warning(
            "%s: has no results for %s of those given, such as %s",
            path,
            counted(len(unused), "picture"),
            unused[0],
        )
    scores = np.concatenate([entry.detections.confidence for entry in entries])
    if (lowest := scores.min(initial=1)) < conf - output.rounding.score - 1e-6:
        raise YoloTrtError(
            f"{path}: holds a score of {lowest:.3g}, under the threshold of {conf:g}; give"
            " Darknet's -thresh as --conf"
        )
    rounding = Tolerance(output.rounding.score, round(pixels, 6))
    described = describe_model(model, seed)
    return Golden(output.source, "alexeyab", described, conf, iou, rounding, names, (*entries,))


def _check_importable(output: Output, path: Path, classes: int) -> None:
    remedy = (
        "give what AlexeyAB's `darknet detector test` writes for this model with -out, or prints"
        " with -ext_output"
    )
    if not output.entries:
        raise YoloTrtError(f"{path}: holds no picture's results; {remedy}")
    if output.source not in IMPORTED:
        raise YoloTrtError(f"{path}: is in {output.source} format; {remedy}")
    for index, (name, _, rows) in enumerate(output.entries):
        if name is None:
            raise checked_json.wrong(path, f"[{index}]", "has no `filename`", remedy)
        for number, (class_id, score, _) in enumerate(rows):
            place = f"[{index}].objects[{number}]"
            if np.isnan(score):
                raise checked_json.wrong(path, place, "has no `confidence`", remedy)
            if not 0 <= class_id < classes:
                fault = f"expected a class from 0 to {classes - 1}, got {class_id}"
                raise checked_json.wrong(path, f"{place}.class_id", fault, remedy)


def _find_picture(written: str, output: Path, by_name: dict[str, list[Path]]) -> Path:
    namesakes = by_name.get(PureWindowsPath(written).name, [])
    if len(namesakes) == 1:
        return namesakes[0]
    found = next(listed([written], str(output), str(output.parent)))
    if isinstance(found, Source):
        return Path(found.name)
    raise YoloTrtError(
        f"{output}: names the picture {printable(written[:300])}, which is not here; run this in"
        " the folder where Darknet ran, or give the pictures, under names that differ, as arguments"
    )
