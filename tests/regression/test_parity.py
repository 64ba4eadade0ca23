"""Whole models, on each runtime, against what real Darknets detected."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.goldens import FOLDER
from tests.goldens.__main__ import GOLDENS
from tests.support import DOG, PHOTOGRAPHS, ROOT, debian, reference
from yolotrt import Detector
from yolotrt.darknet.catalog import BUILT_IN, find_weights
from yolotrt.regression import verify
from yolotrt.regression.golden import Tolerance, detections_from, read_golden
from yolotrt.regression.matching import Selection, match
from yolotrt.vision.letterbox import placement, taps


@pytest.mark.parametrize("name", GOLDENS)
def test_golden(name, runtime, request):
    if not name.startswith("seeded"):
        request.getfixturevalue("tiny_weights")
    result = verify(FOLDER / f"{name}.json", runtime=runtime)
    assert result, str(result)
    assert not any(check.match.differences for check in result.pictures), str(result)
    assert all(check.match.matched for check in result.pictures)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "score", "pixels"), [("seeded-front", 0.02, 1), ("seeded-yolov3", 0.05, 5)]
)
def test_fp16_with_the_kernels_that_fp32_does_not_use(name, score, pixels):
    tolerances = {"score_tolerance": score, "box_tolerance": pixels}
    result = verify(FOLDER / f"{name}.json", runtime="tensorrt", precision="fp16", **tolerances)
    assert result, str(result)
    assert all(check.match.matched for check in result.pictures)


def test_the_pictures_have_the_quirks_that_they_are_named_for(tiny_weights):
    golden = read_golden(FOLDER / "yolov3-tiny.json")
    sizes = {p.path.stem: (p.detections.width, p.detections.height) for p in golden.pictures}
    spec = Detector("yolov3-tiny", runtime="cpu").spec
    assert (416 - placement(spec, *sizes["odd-padding"]).height) % 2
    assert (416 - placement(spec, *sizes["240-rows"]).width) % 2
    assert taps(240, placement(spec, *sizes["240-rows"]).height, vertical=True)["near"][-1] < 1e-3


@pytest.fixture
def stock_tiny(tiny_weights, tmp_path):
    """yolov3-tiny as Darknet ships it, whose last mask is not the one that it was trained with."""
    built_in = BUILT_IN["yolov3-tiny"]
    text = built_in.cfg.read_text()
    assert text.count("mask=1,2,3") == 1
    (tmp_path / "stock.cfg").write_text(text.replace("mask=1,2,3", "mask=0,1,2"))
    weights = tiny_weights / built_in.filename
    return {"model": tmp_path / "stock.cfg", "weights": weights, "names": built_in.names}


def percentages(found):
    return [f"{row['class_name']} {row['confidence']:.0%}" for row in found.to_dicts()]


STOCK_RESULT = ["car 62%", "bicycle 59%", "dog 56%", "truck 55%", "car 52%"]


def test_the_stock_tiny_network_gives_darknets_printed_result(stock_tiny, runtime):
    with Detector(**stock_tiny, runtime=runtime) as detect:
        assert percentages(detect(DOG)) == STOCK_RESULT


def test_debians_own_cfg_gives_it_too(stock_tiny):
    with Detector(**stock_tiny | {"model": debian("yolov3-tiny.cfg")}, runtime="cpu") as detect:
        assert percentages(detect(DOG)) == STOCK_RESULT


@pytest.mark.parametrize(
    ("darknet", "name"),
    [("pjreddie", "yolov3-tiny"), ("alexeyab", "yolov3-tiny"), ("alexeyab", "yolov4-tiny")],
)
def test_recorded_photographs(darknet, name, stock_tiny, runtime):
    recorded = json.loads(reference("recorded.json").read_text())[darknet][name]
    pictures = [debian(f"{picture}.jpg") for picture in PHOTOGRAPHS]
    options = stock_tiny if name == "yolov3-tiny" else {"model": name}
    with Detector(**options, darknet=darknet, runtime=runtime) as detect:
        for picture in pictures:
            found = detect(picture, conf=0.05, iou=0.45)
            rows = [(row[0], row[1], row[2:]) for row in recorded[picture.name]]
            expected = detections_from(rows, found.names, found.width, found.height)
            result = match(expected, found, Tolerance(), Selection(0.05, 0.45))
            assert not result.differences, (picture.name, *map(str, result.differences))


def test_the_published_yolov3_result(runtime):
    if not find_weights("yolov3"):
        pytest.skip("needs the official yolov3.weights; run: yolotrt download yolov3")
    with Detector("yolov3", runtime=runtime) as detect:
        assert percentages(detect(DOG)) == ["dog 100%", "bicycle 99%", "truck 92%"]


def test_seeded_yolov3_detects_about_as_much_as_a_trained_one():
    dog = read_golden(FOLDER / "seeded-yolov3.json").pictures[0].detections
    assert 3 <= np.count_nonzero(dog.confidence > 0.5) <= 30


def test_the_sample_check_passes(tiny_weights):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "samples/test_regression.py",
    ]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert "2 passed" in result.stdout, result.stdout
