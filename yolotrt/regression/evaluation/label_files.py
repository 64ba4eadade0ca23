"""Darknet's label files: one for each picture, with a line for each object."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from yolotrt.darknet.formats.datasets import label_path
from yolotrt.darknet.formats.labels import read_labels
from yolotrt.darknet.names import read_names
from yolotrt.errors import YoloTrtError
from yolotrt.regression.evaluation.classes import are_numbers, match_names, report_unmatched
from yolotrt.regression.evaluation.dataset import Dataset, Label, Sample
from yolotrt.text import counted, printable

_log = logging.getLogger("yolotrt")


def read_label_files(
    pictures: Sequence[Path], names: tuple[str, ...], folder: Path | None, legend: Path | None
) -> Dataset:
    """The labels in `folder`, else in the usual places. `legend` names their class numbers."""
    paths = _in_folder(pictures, folder) if folder else list(map(_usual_place, pictures))
    present = [path for path in paths if path]
    if not present:
        if folder:
            raise YoloTrtError(
                f"{folder}: holds no label file for these pictures, such as"
                f" {pictures[0].stem}.txt; check the path"
            )
        _log.warning("no label files found, so the fp32 detections stand in for labels")
        return Dataset([Sample(picture, []) for picture in pictures], names, None)
    if len(present) < len(pictures):
        _log.warning(
            "no label file, and so no objects, for %s, such as %s",
            counted(len(pictures) - len(present), "picture"),
            printable(pictures[paths.index(None)]),
        )

    legend = legend or _legend_beside(present[0])
    theirs = read_names(legend) if legend else names
    samples = [
        Sample(picture, _labels(path, len(theirs)) if path else [], relative=True)
        for picture, path in zip(pictures, paths, strict=True)
    ]
    if theirs == names or (are_numbers(names) and len(theirs) == len(names)):
        names = theirs
    else:
        samples = _renumbered(samples, dict(enumerate(theirs)), names, legend)
    return Dataset(samples, names, "Darknet label files")


def _labels(path: Path, classes: int) -> list[Label]:
    return [
        Label(class_id, x - width / 2, y - height / 2, width, height)
        for class_id, x, y, width, height in read_labels(path, classes)
    ]


def _usual_place(picture: Path) -> Path | None:
    """Where Darknet looks, else beside the picture, else under labels/ in place of images/."""
    whole = os.path.abspath(picture)
    places = (label_path(whole), whole, "/labels/".join(whole.rsplit("/images/", 1)))
    return next(filter(None, map(_text_file, places)), None)


def _text_file(namesake: str | Path) -> Path | None:
    paths = (Path(namesake).with_suffix(suffix) for suffix in (".txt", ".TXT"))
    return next(filter(os.path.lexists, paths), None)


def _in_folder(pictures: Sequence[Path], folder: Path) -> list[Path | None]:
    """Label files in subfolders like those of the pictures, or all in the folder itself."""
    wholes = [Path(os.path.abspath(picture)) for picture in pictures]
    top = os.path.commonpath([whole.parent for whole in wholes])
    owners: dict[Path, Path] = {}
    paths = []
    for whole in wholes:
        path = _text_file(folder / whole.relative_to(top)) or _text_file(folder / whole.name)
        if path and owners.setdefault(path, whole) != whole:
            raise YoloTrtError(
                f"{path}: could be the labels of {owners[path]} or of {whole}; rename one, or"
                " put the label files in subfolders like those of the pictures"
            )
        paths.append(path)
    return paths


def _legend_beside(label_file: Path) -> Path | None:
    """The classes.txt that labelling programs write, among the label files or one folder up."""
    places = (folder / "classes.txt" for folder in label_file.absolute().parents[:2])
    return next((path for path in places if path.is_file() and path != label_file), None)


def _renumbered(
    samples: list[Sample], theirs: dict[int, str], names: tuple[str, ...], legend: Path | None
) -> list[Sample]:
    numbers = match_names(theirs, names, legend)
    used = {label.class_id for sample in samples for label in sample.labels}
    report_unmatched(theirs, used, numbers, names, legend)
    return [
        replace(
            sample,
            labels=[
                label._replace(class_id=numbers[label.class_id])
                for label in sample.labels
                if label.class_id in numbers
            ],
        )
        for sample in samples
    ]
