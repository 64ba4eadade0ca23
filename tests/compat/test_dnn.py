"""`compat.dnn`, against what OpenCV 4.14 gave: see opencv_dnn.py."""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.compat.opencv_dnn import RECORDED, detect, files, forward
from tests.support import DOG
from yolotrt import YoloTrtError
from yolotrt.compat import dnn

EXPECTED = json.loads(RECORDED.read_text())


def assert_forward(net, model):
    ours, theirs = forward(dnn, net), EXPECTED[model]
    assert ours["names"] == theirs["names"]
    np.testing.assert_allclose(ours["numbers"], theirs["numbers"], rtol=1e-4, atol=5e-5)


def test_forward_and_detect_are_opencvs(runtime, tmp_path):
    net = dnn.readNetFromDarknet(*files("yolov4-tiny", tmp_path), runtime=runtime)
    net.enableWinograd(True)
    assert_forward(net, "yolov4-tiny")
    found = detect(dnn, net)
    assert found.pop("nothing") == ((), (), ())
    for case, (classes, scores, boxes) in found.items():
        theirs = EXPECTED["detect"][case]
        assert (classes.dtype, scores.dtype, boxes.dtype) == (np.int32, np.float32, np.int32)
        assert classes.tolist() == theirs[0], case
        np.testing.assert_allclose(scores, theirs[1], rtol=0, atol=5e-5, err_msg=case)
        assert boxes.tolist() == theirs[2], case


def test_the_keys_that_only_opencv_reads(tmp_path, caplog):
    net = dnn.readNet(*files("keys", tmp_path))
    net.setPreferableBackend(dnn.DNN_BACKEND_OPENCV)
    net.setPreferableTarget(dnn.DNN_TARGET_CPU)
    net.enableWinograd(False)
    assert_forward(net, "keys")
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    "read",
    [
        lambda cfg, weights: dnn.readNet(Path(weights), Path(cfg), runtime="cpu"),
        lambda *paths: dnn.readNetFromDarknet(*(np.fromfile(p, "B") for p in paths), runtime="cpu"),
        lambda *paths: dnn.readNet(
            "Darknet", *(Path(p).read_bytes() for p in paths[::-1]), runtime="cpu"
        ),
    ],
    ids=["paths", "arrays", "bytes"],
)
def test_a_region_head_however_it_is_read(read, tmp_path):
    assert_forward(read(*files("region", tmp_path)), "region")


@pytest.fixture
def small(tmp_path):
    return dnn.readNet(*files("region", tmp_path), runtime="cpu")


def test_each_size_of_blob_runs_at_that_size(small):
    rows = []
    for height, width in ((32, 32), (64, 96), (32, 32)):
        small.setInput(np.zeros((1, 3, height, width), np.float32))
        rows.append(len(small.forward()))
    assert rows == [rows[0], 6 * rows[0], rows[0]]
    assert small.getPerfProfile()[0] > 0


def test_a_gpu_target_falls_back_to_fp32_on_the_cpu(small):
    small.setPreferableTarget(dnn.DNN_TARGET_CUDA_FP16)
    small.enableWinograd(False)
    assert small.compiled((32, 32)).detector.precision == "fp32"


def test_with_no_threshold_every_row_is_a_detection(small):
    model, frame = dnn.DetectionModel(small), cv2.imread(str(DOG))
    model.setInputParams(1 / 255, (32, 32))
    assert len(model.detect(frame, 0)[0]) == len(model.predict(frame)[0])


def test_other_names_are_opencvs(monkeypatch):
    assert dnn.NMSBoxes is cv2.dnn.NMSBoxes
    assert not hasattr(dnn, "noSuchThing")
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(YoloTrtError, match=r"dnn\.blobFromImage needs OpenCV"):
        dnn.blobFromImage(None)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda net: net.forward(), "call setInput"),
        (lambda net: net.setInput(np.zeros((32, 32, 3))), "make it with blobFromImage"),
        (
            lambda net: net.setInput(np.zeros((1, 3, 32, 32))) or net.forward("conv_0"),
            "not an output",
        ),
        (lambda net: dnn.DetectionModel(net).detect(np.zeros((9, 9, 3), "B")), "size is not set"),
        (lambda net: dnn.DetectionModel(net).setInputSize(32, 32).detect(None), "picture found"),
        (lambda net: dnn.readNetFromDarknet("a.cfg"), "needs both"),
    ],
)
def test_misuse_is_named(small, call, cause):
    with pytest.raises(YoloTrtError, match=cause):
        call(small)
