"""The cfgs that come with the two Darknets, and a trained third-party model."""

import json
import tempfile

import cv2
import pytest

from tests.networks.parity import assert_matches_darknet, assert_same_detections
from tests.support import DOG, PHOTOGRAPHS, debian, reference
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.darknet.precision import Precision
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError
from yolotrt.regression.golden import detections_from
from yolotrt.regression.seeded import write_weights
from yolotrt.runtimes.gpu.machine import tensorrt_package
from yolotrt.runtimes.gpu.tensorrt.build import engine_parts

PJREDDIE = """yolov2 yolov2-voc yolov2-tiny yolov2-tiny-voc yolov3 yolov3-voc yolov3-tiny yolov3-spp
    yolov3-openimages"""
ALEXEYAB = """Gaussian_yolov3_BDD csresnext50-panet-spp enet-coco yolov3-tiny-prn yolov3-tiny_3l
    yolov3_5l yolov4 yolov4-csp yolov4-csp-swish yolov4-p5 yolov4-p6 yolov4-tiny yolov4-tiny-3l
    yolov4-sam-mish-csp-reorg-bfm yolov4x-mish yolov7 yolov7-tiny"""
FORKS = dict.fromkeys(PJREDDIE.split(), "pjreddie") | dict.fromkeys(ALEXEYAB.split(), "alexeyab")
SIZE = (192, 128)


def stock_cfg(name):
    return debian(f"{name}.cfg") if FORKS[name] == "pjreddie" else reference(f"cfg/{name}.cfg")


@pytest.fixture(scope="module", params=FORKS)
def model(request, tmp_path_factory):
    cfg, fork = stock_cfg(request.param), FORKS[request.param]
    weights = tmp_path_factory.mktemp("stock") / "seeded.weights"
    write_weights(read_cfg(cfg, SIZE), weights, 0, fork)
    yield load_model(cfg, weights, size=SIZE, darknet=fork)
    weights.unlink()


@pytest.mark.parametrize("name", FORKS)
def test_a_stock_cfg_is_read_and_needs_no_other_fork(name):
    assert set(read_cfg(stock_cfg(name)).forks) <= {FORKS[name]}


@pytest.mark.slow
def test_a_stock_cfg_matches_darknet(model):
    assert assert_matches_darknet(model, cv2.imread(str(DOG)), conf=0.005, iou=0.45)


@pytest.mark.slow
def test_a_stock_cfg_builds_with_tensorrt_rtx(model, monkeypatch):
    if tensorrt_package() != "tensorrt_rtx":
        pytest.skip("needs TensorRT-RTX")
    with tempfile.TemporaryDirectory() as cache:
        monkeypatch.setenv("YOLOTRT_CACHE", cache)
        parts = engine_parts(model, Precision(), device=0, batch=1)
    assert max(map(len, parts.values())) > model.weights.stat().st_size / 2


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("yolo9000", "tree, the class hierarchy of YOLO9000, is not supported"),
        ("yolov1", r"\[local\] is not supported; .*YOLOv1"),
        ("darknet53", r"\[softmax\] is not supported; .*classifiers"),
        ("gru", r"\[gru\] is not supported; recurrent"),
        ("jnet-conv", "not a detection model"),
    ],
)
def test_other_stock_cfgs_are_refused_by_name(name, reason):
    with pytest.raises(YoloTrtError, match=reason):
        read_cfg(debian(f"{name}.cfg"))


def test_yolo_fastest_gives_the_recorded_detections():
    name = "yolo-fastest-1.1"
    recorded = json.loads(reference("recorded.json").read_text())["alexeyab"][name]
    with Detector(reference(f"yolo-fastest/{name}.cfg"), runtime="cpu") as detect:
        for picture in (debian(f"{photograph}.jpg") for photograph in PHOTOGRAPHS):
            found = detect(picture, conf=0.05)
            rows = [(row[0], row[1], row[2:]) for row in recorded[picture.name]]
            expected = detections_from(rows, found.names, found.width, found.height)
            assert len(found) == len(expected)
            assert_same_detections(found, expected, 0.05, 0.45)
