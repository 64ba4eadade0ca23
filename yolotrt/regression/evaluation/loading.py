"""Sorts what the user gave into pictures and labels."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from yolotrt.darknet.formats.data_file import DataFile, is_data_file
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, read_text, split_lines
from yolotrt.media import list_pictures
from yolotrt.regression.evaluation.coco_json import MAX_BYTES, read_coco
from yolotrt.regression.evaluation.dataset import Dataset, Sample
from yolotrt.regression.evaluation.label_files import read_label_files
from yolotrt.text import counted

_log = logging.getLogger("yolotrt")


def load_dataset(
    data: PathLike | Sequence[PathLike],
    names: tuple[str, ...],
    labels: PathLike | None = None,
    label_names: PathLike | None = None,
    *,
    model_labelled: bool = False,
) -> Dataset:
    """Find the pictures in `data` and read their labels, for a model with these class names.

    The other arguments are those of `evaluate`.
    """
    given = [data] if isinstance(data, str | os.PathLike) else list(data)
    annotations = [Path(one) for one in given if Path(one).suffix.lower() == ".json"]
    sources = [one for one in given if Path(one) not in annotations]
    annotations += [] if labels is None else [Path(labels)]
    if len(annotations) > 1:
        raise YoloTrtError(f"{annotations[0]} and {annotations[1]} both hold labels; give one")
    place = annotations[0] if annotations else None
    is_coco = place is not None and not place.is_dir()
    if label_names and (is_coco or model_labelled):
        raise YoloTrtError(f"{label_names}: would go unused without label files; leave it out")
    if labels and model_labelled and sources:
        raise YoloTrtError(f"{labels}: would go unused, as a model makes the labels; leave it out")

    projects = list(filter(is_data_file, sources))
    if len(projects) > 1:
        raise YoloTrtError(f"{projects[1]}: is a second .data file; score one set at a time")
    project = DataFile(projects[0]) if projects else None
    lists = [project.file("valid") if project and one in projects else one for one in sources]
    pictures = list_pictures(lists) if sources or not is_coco else []
    if not project or len(sources) > 1:  # Darknet scores a picture as often as it is listed
        pictures = _each_once(pictures)

    if place and is_coco:
        dataset = read_coco(place, pictures, names)
        pictures = [sample.picture for sample in dataset.samples]
    elif not model_labelled:
        legend = Path(label_names) if label_names else project.file("names") if project else None
        difficult = _difficult(project, pictures) if project else []
        dataset = read_label_files(pictures, names, place, legend, difficult)
    if model_labelled:
        return Dataset([Sample(picture, []) for picture in pictures], names, None)
    if dataset.origin and not any(
        one.counts for sample in dataset.samples for one in sample.labels
    ):
        raise YoloTrtError(
            f"{place or sources[0]}: the labels of these pictures hold no object; give other"
            " pictures, or score against the fp32 detections with --model-labelled"
        )
    return replace(dataset, files=(*dataset.files, *(project.files() if project else ())))


def load_project(project: DataFile, names: tuple[str, ...]) -> Dataset:
    """The `valid` list and its label files, which are numbered as the model's classes are."""
    pictures = list_pictures(project.file("valid"))
    difficult = _difficult(project, pictures)
    return read_label_files(pictures, names, None, project.file("names"), difficult)


def _each_once(pictures: list[Path]) -> list[Path]:
    distinct = list({os.path.abspath(path): path for path in pictures}.values())
    if repeats := len(pictures) - len(distinct):
        _log.warning("leaving out %s of pictures given already", counted(repeats, "repeat"))
    return distinct


def _difficult(project: DataFile, pictures: list[Path]) -> list[Path]:
    """The `difficult` list, whose lines go with those of `valid` and need not name real files."""
    if "difficult" not in project.values:
        return []
    path = project.file("difficult")
    text = read_text(path, MAX_BYTES, errors="surrogateescape").replace("\\", "/")
    listed = [Path(line.strip()) for line in split_lines(text) if line.strip()]
    if len(listed) != len(pictures):
        raise YoloTrtError(
            f"{path}: has {counted(len(listed), 'line')} for {counted(len(pictures), 'picture')};"
            " give it a line for each line of the valid list"
        )
    return [
        one if one.parent.is_dir() else picture.with_name(one.name)
        for one, picture in zip(listed, pictures, strict=True)
    ]
