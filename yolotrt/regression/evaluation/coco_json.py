"""COCO's annotation files."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from yolotrt.darknet.formats.datasets import COCO_IDS
from yolotrt.errors import YoloTrtError
from yolotrt.fields import Field
from yolotrt.files import read_text
from yolotrt.regression.evaluation.classes import are_numbers, match_names, report_unmatched
from yolotrt.regression.evaluation.dataset import Dataset, Label, Sample
from yolotrt.text import counted, printable

MAX_BYTES = 512 << 20

_REMEDY = "give a COCO annotation file, with images, annotations and categories"
_log = logging.getLogger("yolotrt")


def read_coco(path: Path, pictures: Sequence[Path], names: tuple[str, ...]) -> Dataset:
    """The labels of these pictures or, given none, of all that the file lists."""
    root = Field.parse(read_text(path, MAX_BYTES), path, _REMEDY)
    samples = {key: _sample(image) for key, image in _by_id(root["images"]).items()}
    categories = {key: entry["name"].text() for key, entry in _by_id(root["categories"]).items()}
    numbers = match_names(categories, names, path)
    if _is_coco_itself(categories, numbers, len(names)):
        numbers = {str(category): number for number, category in enumerate(COCO_IDS)}
        if are_numbers(names):
            names = tuple(categories[key] for key in numbers)

    used = set()
    for annotation in root["annotations"].items():
        sample = samples[_reference(annotation["image_id"], samples, "images")]
        used.add(category := _reference(annotation["category_id"], categories, "categories"))
        if category in numbers:
            sample.labels.append(_label(annotation, numbers[category]))
    report_unmatched(categories, used, numbers, names, path)
    listed = list(samples.values())
    _check_boxes(listed, path)
    found = _among(listed, pictures, path) if pictures else _nearby(listed, path)
    return Dataset(found, names, path.name)


def _id(field: Field) -> str:
    """Ids are whole numbers or text, and some programs write the same one both ways."""
    if isinstance(field.value, float) and field.value.is_integer():
        return str(int(field.value))
    if type(field.value) not in (int, str):
        raise field.wrong("a whole number or text")
    return str(field.value)


def _by_id(entries: Field) -> dict[str, Field]:
    by_id: dict[str, Field] = {}
    for entry in entries.items():
        if by_id.setdefault(_id(entry["id"]), entry) is not entry:
            raise entry["id"].wrong("unlike every earlier id")
    return by_id


def _reference(field: Field, known: Mapping[str, object], where: str) -> str:
    if (key := _id(field)) not in known:
        raise field.wrong(f"the id of one of the {where}")
    return key


def _number(field: Field) -> float:
    """Converters from XML often leave numbers as text."""
    if isinstance(field.value, str):
        with suppress(ValueError):
            field = replace(field, value=float(field.value))
    return field.number()


def _extent(field: Field) -> float:
    if (value := _number(field)) < 0:
        raise field.wrong("0 or more")
    return value


def _sample(image: Field) -> Sample:
    width, height = (int(_extent(image[key])) if image[key] else 0 for key in ("width", "height"))
    picture = Path(image["file_name"].path().replace("\\", "/"))
    return Sample(picture, [], size=(width, height) if width and height else None)


def _label(annotation: Field, class_id: int) -> Label:
    left, top, width, height = annotation["bbox"].items(4)
    crowd, area = annotation["iscrowd"], annotation["area"]
    if crowd.value not in (None, 0, 1, "0", "1"):
        raise crowd.wrong("0 or 1")
    box = _number(left), _number(top), _extent(width), _extent(height)
    return Label(class_id, *box, (_extent(area) or None) if area else None, crowd.value in (1, "1"))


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
            printable(path),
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
