"""Darknet's formats, against what a real Darknet wrote: see darknet/README.md."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.apps.media import picture, put
from tests.support import DOG

RECORDED = Path(__file__).with_name("darknet")
MODEL = ("--model", "yolov3-tiny", "--darknet", "alexeyab")


@pytest.fixture
def pictures(tiny_weights):
    dog = cv2.imread(str(DOG))
    made = {139: dog, 285: dog[40:540, 420:], 632: dog[:64, :64] * 0, 724: dog[:, ::-1]}
    for number, pixels in made.items():
        cv2.imwrite(f"{number:06}.png", pixels)
    return [f"{number:06}.png" for number in made]


def layout(text):
    """The text with its names, signs and digits before the point taken out."""
    return re.sub(r"\d", "0", re.sub(r"-?\d+(?=[.,])", "0", re.sub(r'"name":"[^"]*"', "", text)))


def objects(entry):
    rows = sorted(entry["objects"], key=lambda row: -row["confidence"])
    numbers = [[row["confidence"], *row["relative_coordinates"].values()] for row in rows]
    return [(row["class_id"], row["name"]) for row in rows], np.array(numbers).reshape(-1, 5)


def labels(text):
    return np.array(sorted([float(n) for n in line.split()] for line in text.splitlines()))


def test_console_json_and_labels_with_darknets_own_switches(detect, pictures):
    run = detect(*pictures, *MODEL, "--thresh=0.1", "-ext_output", "-out", "o.json", "-save_labels")

    def untimed(lines):
        return [re.sub(r"in \d+\.\d{6} milli", "in milli", line) for line in lines]

    console = (RECORDED / "console.txt").read_text().splitlines()
    wanted = [line for line in console if "Predicted in" in line or "left_x" in line]
    assert untimed(run.out.splitlines()) == untimed(wanted)

    ours, theirs = Path("o.json").read_text(), (RECORDED / "out.json").read_text()
    assert layout(ours) == layout(theirs)
    for one, other in zip(json.loads(ours), json.loads(theirs), strict=True):
        assert (one["frame_id"], one["filename"]) == (other["frame_id"], other["filename"])
        assert objects(one)[0] == objects(other)[0]
        np.testing.assert_allclose(objects(one)[1], objects(other)[1], rtol=0, atol=5e-5)

    for name in pictures:
        ours, theirs = ((f / name).with_suffix(".txt").read_text() for f in (Path(), RECORDED))
        assert all(re.fullmatch(r"\d+( -?\d\.\d{4}){4}", line) for line in ours.splitlines())
        # The last printed digit may round the other way.
        np.testing.assert_allclose(labels(ours), labels(theirs), rtol=0, atol=1.01e-4)


def test_coco_results(detect, pictures):
    ours = detect(*pictures, *MODEL, "--format=coco", "--conf=0.001", "--iou=0.6").out
    theirs = (RECORDED / "coco_results.json").read_text()
    assert layout(ours) == layout(theirs)

    def table(text):
        rows = json.loads(text)
        return np.array([[r["image_id"], r["category_id"], r["score"], *r["bbox"]] for r in rows])

    close = (np.abs(table(ours)[:, None] - table(theirs)) <= [0, 0, 1e-4, *[0.05] * 4]).all(axis=2)
    assert close.any(axis=0).all()
    assert close.any(axis=1).all()


def test_dont_show_hides_a_class(detect):
    options = (picture("a.png"), "--names", put("n.names", b"dont_show red\nblue\n"))
    assert detect(*options, "-ext_output").out.count("left_x") == 1
    (entry,) = json.loads(detect(*options, "--format=darknet-json").out)
    assert [row["name"] for row in entry["objects"]] == ["blue"]


def test_coco_ids_never_merge_two_pictures(detect):
    rows = json.loads(detect(picture("a.png"), picture("x_7.png"), "--format=coco").out)
    assert [row["image_id"] for row in rows] == ["a", "a", 7, 7]
    run = detect("x_7.png", picture("y_7.png"), "--format=coco")
    assert run.status == 1
    assert "y_7.png: has the image_id 7, as x_7.png has" in run.err
