"""COCO annotation files as labelling programs and people write them."""

import copy
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from yolotrt import YoloTrtError
from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.formats.datasets import COCO_IDS
from yolotrt.darknet.names import read_names
from yolotrt.regression.evaluation.dataset import Label
from yolotrt.regression.evaluation.loading import load_dataset

NAMES = read_names(BUILT_IN["yolov3"].names)
CLEAN = {
    "images": [
        {"id": 7, "file_name": "a.jpg", "width": 200, "height": 80},
        {"id": 0, "file_name": "b.jpg", "width": 200, "height": 80},
    ],
    "categories": [{"id": 18, "name": "dog"}, {"id": 67, "name": "dining table"}],
    "annotations": [
        {"id": 0, "image_id": 7, "category_id": 18, "bbox": [1, 2, 30, 40], "area": 900},
        {"id": 1, "image_id": 7, "category_id": 67, "bbox": [5, 6, 70, 8.5], "iscrowd": 1},
    ],
}
LABELS = [[Label(16, 1, 2, 30, 40, 900), Label(60, 5, 6, 70, 8.5, None, True)], []]


def changed(*changes):
    """CLEAN, with the value at each dotted place replaced."""
    content = copy.deepcopy(CLEAN)
    for place, value in changes:
        *steps, last = (int(step) if step.isdigit() else step for step in place.split("."))
        holder = content
        for step in steps:
            holder = holder[step]
        holder[last] = value
    return content


def write(folder, content=CLEAN, name="labels.json", pictures=("a.jpg", "b.jpg")):
    for path in (folder / file for file in (*pictures, name)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def labels(data, names=NAMES):
    return [sample.labels for sample in load_dataset(data, names).samples]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        json.dumps(CLEAN, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
        changed(("images.0.id", "7"), ("annotations.0.category_id", 18.0)),
        changed(("images.0.width", None), ("images.1.height", 80.0)),
        changed(("annotations.0.iscrowd", False), ("annotations.1.iscrowd", True)),
        changed(("images.0.width", "200"), ("annotations.1.bbox", ["5", "6", "70", "8.5"])),
        changed(("annotations.0.iscrowd", "0"), ("annotations.1.iscrowd", "1")),
        changed(("annotations.1.area", 0), ("annotations.1.id", 0)),
        changed(("categories.0.name", "Dog "), ("categories.1.name", "dining_table")),
        changed(("categories.0.id", 0), ("annotations.0.category_id", 0)),
        changed(("categories", [{"id": 0, "name": "animals"}, *CLEAN["categories"]])),
    ],
)
def test_spellings_give_the_clean_result(tmp_path, caplog, content):
    assert labels(write(tmp_path, content)) == LABELS
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (json.dumps(CLEAN).encode()[:-9], "not valid JSON"),
        (json.dumps(CLEAN).encode("utf-16"), "save it as UTF-8"),
        (CLEAN["annotations"], "give a COCO annotation file"),
        (changed(("annotations", None)), "annotations: expected `array`"),
        (changed(("annotations", [])), "labels no object"),
        (changed(("images.1.id", 7)), r"images\[1\].id: an earlier one has this id too"),
        (changed(("annotations.1.image_id", 8)), r"\[1\].image_id: no image has"),
        (changed(("annotations.1.category_id", 1)), r"\[1\].category_id: no category has"),
        (changed(("annotations.0.bbox", [])), r"\[0\].bbox: expected `array` of length 4"),
        (changed(("annotations.0.bbox.2", -3)), r"bbox\[2\]: expected `float` >= 0"),
        (changed(("annotations.0.bbox.0", float("nan"))), r"bbox\[0\]: expected `float`"),
        (changed(("annotations.0.iscrowd", "no")), "iscrowd: expected `bool"),
        (changed(*((f"annotations.{i}.bbox", [0, 0, 0.5, 1]) for i in (0, 1))), "in pixels"),
        (changed(("annotations.0.iscrowd", 1)), "hold no object"),
        (changed(("categories.0.name", "Hund"), ("categories.1.name", "Tisch")), "give --names"),
        (changed(("images.1.file_name", "c.jpg")), "give their folder as well"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, cause):
    with pytest.raises(YoloTrtError, match=rf"labels\.json: .*{cause}"):
        labels(write(tmp_path, content))


def test_a_class_that_the_model_lacks_is_left_out_and_told(tmp_path, caplog):
    assert labels(write(tmp_path, changed(("categories.1.name", "desk")))) == [LABELS[0][:1], []]
    assert "labels left out, as the model has no such class: 'desk'" in caplog.text


def test_classes_that_share_a_name(tmp_path):
    assert labels(write(tmp_path), ("Dog", "dog"))[0][0].class_id == 1
    with pytest.raises(YoloTrtError, match="'dog' could be the model's class 0 or 1"):
        labels(write(tmp_path), ("dog", "dog"))


def whole_coco():
    own = {4: "motorcycle", 5: "airplane", 63: "couch", 64: "potted plant", 72: "tv"}
    categories = [
        {"id": i, "name": own.get(i, name)} for i, name in zip(COCO_IDS, NAMES, strict=True)
    ]
    objects = [{**CLEAN["annotations"][0], "category_id": i} for i in COCO_IDS]
    return changed(("categories", categories), ("annotations", objects))


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        (NAMES, range(80)),
        (tuple(map(str, range(80))), range(80)),
        (("Person", *(f"Klasse {i}" for i in range(79))), range(80)),
        (NAMES[::-1], range(79, -1, -1)),
    ],
    ids=["Darknet's names", "no names", "translated", "another order"],
)
def test_cocos_gapped_ids(tmp_path, names, numbers):
    found = labels(write(tmp_path, whole_coco()), names)[0]
    assert [label.class_id for label in found] == list(numbers)


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("annotations/instances_val2017.json", "val2017"),
        ("annotations/instances_val2017.json", "images/val2017"),
        ("annotations/instances_default.json", "images"),
        ("labels.json", "data"),
    ],
)
def test_pictures_are_found_in_the_usual_layouts(tmp_path, name, folder):
    pictures = [tmp_path / folder / file for file in ("a.jpg", "b.jpg")]
    dataset = load_dataset(write(tmp_path, CLEAN, name, pictures), NAMES)
    assert [sample.picture for sample in dataset.samples] == pictures


@pytest.mark.parametrize(
    ("listed", "present", "expected"),
    [
        (["C:\\set\\a.jpg", "../up/b.jpg"], ["a.jpg", "b.jpg"], ["a.jpg", "b.jpg"]),
        (["y/a.jpg", "x/a.jpg"], ["x/a.jpg", "y/a.jpg"], ["y/a.jpg", "x/a.jpg"]),
        (["y/a.jpg", "x/a.jpg"], ["y/a.jpg", "c.jpg"], ["y/a.jpg"]),
        (["a.jpg", "b.jpg"], ["x/a.jpg", "y/a.jpg"], "several of the pictures given"),
        (["y/a.jpg", "x/a.jpg"], ["a.jpg"], "several of its images"),
        (["a.jpg", "b.jpg"], ["c.jpg"], "lists none of the pictures given"),
    ],
)
def test_given_pictures_are_paired_by_their_paths(tmp_path, caplog, listed, present, expected):
    content = changed(("images.0.file_name", listed[0]), ("images.1.file_name", listed[1]))
    path = write(tmp_path, content, pictures=present)
    if isinstance(expected, str):
        with pytest.raises(YoloTrtError, match=expected):
            load_dataset(tmp_path, NAMES, path)
        return
    samples = load_dataset(tmp_path, NAMES, path).samples
    assert [sample.picture.relative_to(tmp_path) for sample in samples] == [*map(Path, expected)]
    assert samples[0].labels == LABELS[0]
    assert ("leaving out 1 picture listed" in caplog.text) == (len(expected) == 1)


def test_a_picture_of_another_size_is_refused(tmp_path):
    sample = load_dataset(write(tmp_path), NAMES).samples[0]
    assert sample.in_pixels(200, 80) == LABELS[0]
    with pytest.raises(YoloTrtError, match=r"a\.jpg: is 80x200 .* labels are for 200x80"):
        sample.in_pixels(80, 200)


PLACES = [
    *CLEAN,
    *(f"{part}.0.{key}" for part in CLEAN for key in CLEAN[part][0]),
    *("images.0", "annotations.1.iscrowd", "annotations.0.bbox.3"),
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("id"), inner),
    max_leaves=4,
)


@given(st.sampled_from(PLACES), VALUES, st.booleans())
def test_any_value_gives_labels_or_one_line(tmp_path_factory, place, value, with_folder):
    folder = tmp_path_factory.getbasetemp() / "any-coco"
    path = write(folder, changed((place, value)))
    try:
        found = labels([path, folder] if with_folder else path)
    except YoloTrtError as error:
        assert str(error).startswith(str(path))
        assert "\n" not in str(error)
    else:
        assert all(label.class_id in (16, 60) for picture in found for label in picture)
