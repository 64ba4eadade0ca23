"""Finds each picture's label file, and works out what its class numbers stand for."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from yolotrt.darknet.formats.datasets import label_path
from yolotrt.darknet.formats.labels import read_labels
from yolotrt.darknet.names import read_names
from yolotrt.errors import YoloTrtError
from yolotrt.regression.evaluation.classes import are_numbers, match_names, report_unmatched
from yolotrt.regression.evaluation.dataset import Dataset, Label, Sample
from yolotrt.text import counted

_LEGEND = "classes.txt"
"""The file in which labelling programs name the class numbers."""

_log = logging.getLogger("yolotrt")


def read_label_files(
    pictures: Sequence[Path],
    names: tuple[str, ...],
    folder: Path | None = None,
    legend: Path | None = None,
    difficult: Sequence[Path] = (),
) -> Dataset:
    """Read the pictures' labels, under the class numbers of a model with these `names`.

    Args:
        folder: Where the label files are, if they are not in the usual places.
        legend: A names file that says what the labels' class numbers stand for.
        difficult: For each picture, a path whose label file holds its difficult objects.
    """
    paths = _in_folder(pictures, folder) if folder else list(map(_usual_place, pictures))
    present = [path for path in paths if path]
    if not present:
        if folder:
            raise YoloTrtError(
                f"{folder}: holds no label file for these pictures, such as"
                f" {pictures[0].stem}.txt; check the path"
            )
        _log.warning("no label files found beside the pictures, or under labels/")
        return Dataset([Sample(picture, []) for picture in pictures], names, None)
    if len(present) < len(pictures):
        _log.warning(
            "no label file, and so no objects, for %s, such as %s",
            counted(len(pictures) - len(present), "picture"),
            pictures[paths.index(None)],
        )

    samples = [Sample(picture, [], relative=True) for picture in pictures]
    files = [(sample, path, False) for sample, path in zip(samples, paths, strict=True) if path]
    for sample, path in zip(samples, map(_usual_place, difficult), strict=False):
        files += [(sample, path, True)] if path else []
    legends = _choose_legends([path for _, path, _ in files], names, legend)

    origin = "Darknet label files"
    for chosen in dict.fromkeys(legends.values()):
        theirs = read_names(chosen) if chosen else names
        if are_numbers(names) and len(theirs) == len(names):
            names = theirs
        numbers = {number: number for number in range(len(names))}
        if theirs != names:
            numbers = match_names(dict(enumerate(theirs)), names, chosen)
            origin += f", numbered as in {chosen}"
        used = set()
        for sample, path, hard in (file for file in files if legends[file[1].parent] == chosen):
            for number, x, y, width, height in read_labels(path, len(theirs)):
                used.add(number)
                if number in numbers:
                    box = x - width / 2, y - height / 2, width, height
                    sample.labels.append(Label(numbers[number], *box, difficult=hard))
        report_unmatched(dict(enumerate(theirs)), used, numbers, names, chosen)
    read = (*(path for _, path, _ in files), *filter(None, legends.values()))
    return Dataset(samples, names, origin, read)


def _usual_place(picture: Path) -> Path | None:
    """Where Darknet looks, else beside the picture, else under labels/ in place of images/."""
    whole = Path(os.path.abspath(picture)).as_posix()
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


def _choose_legends(
    paths: list[Path], names: tuple[str, ...], given: Path | None
) -> dict[Path, Path | None]:
    """For each folder of label files, the file that names its classes. None means the model's.

    A classes.txt belongs to the label files beside it, and to those in a folder `labels` beside
    it, as Label Studio exports them. Above any other folder, it may be another set's.
    """
    usual = read_names(given) if given else names
    labels = set(map(os.path.abspath, paths))  # a picture may be called classes.jpg
    legends = {path.parent: given for path in paths}
    told = set()
    for folder in legends:
        whole = Path(os.path.abspath(folder))
        nearby = whole / _LEGEND, whole.parent / _LEGEND
        found = next((one for one in nearby if one.is_file() and str(one) not in labels), None)
        if found is None:
            continue
        adopted = not given and (found.parent == whole or whole.name.lower() == "labels")
        if adopted:
            legends[folder] = found
        if found not in told and _differs(found, usual):
            told.add(found)
            _log.warning(
                "%s: names other classes than %s, and is %s; choose with --label-names FILE",
                found,
                given or "the model",
                "taken to number the labels" if adopted else "ignored",
            )
    return legends


def _differs(legend: Path, names: tuple[str, ...]) -> bool:
    try:
        return read_names(legend) != names
    except YoloTrtError:  # a file that is ignored need not be readable
        return True
