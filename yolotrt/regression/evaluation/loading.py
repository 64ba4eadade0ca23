"""Sorts what the user gave into pictures and labels."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from yolotrt.darknet.formats.data_file import DataFile, is_data_file
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike
from yolotrt.media import list_pictures
from yolotrt.regression.evaluation.coco_json import read_coco
from yolotrt.regression.evaluation.dataset import Dataset, Sample
from yolotrt.regression.evaluation.label_files import read_label_files


def load_dataset(
    data: PathLike | Sequence[PathLike],
    names: tuple[str, ...],
    labels: PathLike | None = None,
    *,
    model_labelled: bool = False,
) -> Dataset:
    """Find the pictures in `data` and read their labels, for a model with these class names.

    `data` holds pictures, folders, globs, list files, a .data file or a COCO .json file. `labels`
    is a COCO file or a folder of label files. With `model_labelled`, labels are passed over.
    """
    sources: list[PathLike] = []
    annotations = [] if labels is None else [Path(labels)]
    legend = None
    for given in [data] if isinstance(data, str | os.PathLike) else data:
        suffix = Path(given).suffix.lower()
        if suffix == ".json":
            annotations.append(Path(given))
        elif is_data_file(given):
            sources.append(DataFile(given).file("valid"))
            legend = DataFile(given).file("names")
        else:
            sources.append(given)
    if len(annotations) > 1:
        raise YoloTrtError(f"{annotations[0]} and {annotations[1]} both hold labels; give one")

    place = annotations[0] if annotations else None
    if place and not place.is_dir():
        dataset = read_coco(place, _pictures(sources) if sources else [], names)
        pictures = [sample.picture for sample in dataset.samples]
    else:
        pictures = _pictures(sources)
        if not model_labelled:
            dataset = read_label_files(pictures, names, place, legend)
    if model_labelled:
        return Dataset([Sample(picture, []) for picture in pictures], names, None)
    if dataset.origin and not any(
        not label.crowd for sample in dataset.samples for label in sample.labels
    ):
        raise YoloTrtError(
            f"{place or sources[0]}: the labels of these pictures hold no object; give other"
            " pictures, or score against the fp32 detections with --model-labelled"
        )
    return dataset


def _pictures(sources: list[PathLike]) -> list[Path]:
    """Each picture once, however many of the sources hold it."""
    return list({os.path.abspath(path): path for path in list_pictures(sources)}.values())
