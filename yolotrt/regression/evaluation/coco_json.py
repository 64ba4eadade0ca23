"""COCO's annotation files."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from yolotrt.checked_json import FileName, Finite, decode, wrong
from yolotrt.darknet.formats.datasets import COCO_IDS
from yolotrt.errors import YoloTrtError
from yolotrt.files import read_text
from yolotrt.regression.evaluation.classes import are_numbers, match_names, report_unmatched
from yolotrt.regression.evaluation.dataset import Dataset, Label, Sample
from yolotrt.text import counted

MAX_BYTES = 512 << 20

_REMEDY = "give a COCO annotation file, with images, annotations and categories"
_log = logging.getLogger("yolotrt")


_Id = int | str
"""Some programs write the same id both ways, so ids are compared as text."""
_Extent = Annotated[float, msgspec.Meta(ge=0, le=3.4e38)]


class _Image(msgspec.Struct):
    id: _Id
    file_name: FileName
    width: _Extent | None = None
    height: _Extent | None = None


class _Category(msgspec.Struct):
    id: _Id
    name: str


class _Annotation(msgspec.Struct):
    image_id: _Id
    category_id: _Id
    bbox: tuple[Finite, Finite, _Extent, _Extent]
    area: _Extent | None = None
    iscrowd: bool | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


_Entry = TypeVar("_Entry", _Image, _Category)


def read_coco(path: Path, pictures: Sequence[Path], names: tuple[str, ...]) -> Dataset:
    """The labels of these pictures or, given none, of all that the file lists."""
    content = decode(read_text(path, MAX_BYTES), _File, path, _REMEDY)
    samples = {key: _sample(one) for key, one in _by_id(content.images, "images", path).items()}
    categories = {
        key: one.name for key, one in _by_id(content.categories, "categories", path).items()
    }
    numbers = match_names(categories, names, path)
    if len(numbers) < len(categories) and _is_coco_itself(categories, numbers, len(names)):
        _log.info("%s: the model's names are not COCO's, so its classes go by COCO's order", path)
        numbers = {str(category): number for number, category in enumerate(COCO_IDS)}
        if are_numbers(names):
            names = tuple(categories[key] for key in numbers)

    used = set()
    for index, one in enumerate(content.annotations):
        image, category = str(one.image_id), str(one.category_id)
        if image not in samples or category not in categories:
            key = "category" if image in samples else "image"
            raise wrong(path, f"annotations[{index}].{key}_id", f"no {key} has this id", _REMEDY)
        used.add(category)
        if category in numbers:
            label = Label(numbers[category], *one.bbox, one.area or None, bool(one.iscrowd))
            samples[image].labels.append(label)
    report_unmatched(categories, used, numbers, names, path)
    listed = list(samples.values())
    _check_boxes(listed, path)
    found = _among(listed, pictures, path) if pictures else _nearby(listed, path)
    return Dataset(found, names, path.name)


def _by_id(entries: list[_Entry], key: str, path: Path) -> dict[str, _Entry]:
    by_id: dict[str, _Entry] = {}
    for index, entry in enumerate(entries):
        if by_id.setdefault(str(entry.id), entry) is not entry:
            raise wrong(path, f"{key}[{index}].id", "an earlier one has this id too", _REMEDY)
    return by_id


def _sample(image: _Image) -> Sample:
    size = (int(image.width), int(image.height)) if image.width and image.height else None
    return Sample(Path(image.file_name.replace("\\", "/")), [], size=size)


def _check_boxes(samples: list[Sample], path: Path) -> None:
    sides = [max(label.width, label.height) for sample in samples for label in sample.labels]
    if not sides:
        raise YoloTrtError(f"{path}: labels no object; {_REMEDY}")
    if max(sides) <= 1:
        raise YoloTrtError(
            f"{path}: no box is larger than 1, so they seem to be fractions of the picture; write"
            " each bbox as [left, top, width, height] in pixels"
        )


def _is_coco_itself(categories: dict[str, str], numbers: dict[str, int], classes: int) -> bool:
    """Whether COCO's own ids can stand in for the names that are missing or translated."""
    return (
        classes == len(COCO_IDS)
        and set(categories) == set(map(str, COCO_IDS))
        and all(key == str(COCO_IDS[number]) for key, number in numbers.items())
    )


def _nearby(samples: list[Sample], path: Path) -> list[Sample]:
    """The pictures, looked for where COCO and the usual labelling programs put them."""
    here = Path(os.path.abspath(path)).parent
    split = path.stem.rpartition("_")[2]  # instances_val2017.json is for val2017/
    inner = ("", split, f"images/{split}", "images", "data")
    for folder in (base / name for base in (here, here.parent) for name in inner):
        if all(os.path.isfile(folder / sample.picture) for sample in samples):
            _log.info("%s: taking its pictures from %s", path, folder)
            return [replace(sample, picture=folder / sample.picture) for sample in samples]
    raise YoloTrtError(
        f"{path}: no folder near it holds all of its {counted(len(samples), 'picture')}, such as"
        f" {str(samples[0].picture)[:100]!r}; give their folder as well"
    )


def _among(samples: list[Sample], pictures: Sequence[Path], path: Path) -> list[Sample]:
    """Pair each entry with the picture whose path ends most like its own."""
    entries = {index: sample.picture.parts for index, sample in enumerate(samples)}
    files = {index: Path(os.path.abspath(file)).parts for index, file in enumerate(pictures)}
    paired = {}
    for depth in range(min(max(map(len, side.values())) for side in (entries, files)), 0, -1):
        by_entry, by_file = _by_ending(entries, depth), _by_ending(files, depth)
        for ending in (ending for ending in by_entry if ending in by_file):
            (entry, *twins), (file, *copies) = by_entry[ending], by_file[ending]
            if twins or copies:
                raise YoloTrtError(
                    f"{path}: {'/'.join(ending)!r} stands for"
                    f" {'several of its images' if twins else 'several of the pictures given'};"
                    " give each its own file_name, or only the folder that the file is for"
                )
            paired[entry] = replace(samples[entry], picture=pictures[file])
            del entries[entry], files[file]
    if not paired:
        raise YoloTrtError(
            f"{path}: lists none of the pictures given, but others such as"
            f" {str(samples[0].picture)[:100]!r}; give the folder that it is for"
        )
    if entries or files:
        _log.warning(
            "%s: leaving out %s listed but not given, and %s given but not listed",
            path,
            counted(len(entries), "picture"),
            counted(len(files), "picture"),
        )
    return [paired[entry] for entry in sorted(paired)]


def _by_ending(paths: dict[int, tuple[str, ...]], depth: int) -> dict[tuple[str, ...], list[int]]:
    groups = defaultdict(list)
    for index, parts in paths.items():
        if len(parts) >= depth:
            groups[parts[-depth:]].append(index)
    return groups
