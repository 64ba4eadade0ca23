"""`export --end-to-end --nms` under ONNX Runtime, with no code round it."""

import numpy as np
import onnx
import pytest

from tests.export.conftest import detections_in
from tests.goldens import FOLDER as GOLDENS
from tests.networks.kinds import CASES, FOLDER, PICTURES
from tests.networks.parity import assert_same_detections
from yolotrt import Detector
from yolotrt.darknet.model import load_model
from yolotrt.export import export_onnx, nms
from yolotrt.regression.golden import read_golden
from yolotrt.vision.pictures import read_picture

OUTPUTS = ["count", "boxes", "scores", "classes", "candidates"]
BOTH_KINDS = ["classic", "sampling"]


def run(running, pictures):
    return dict(zip(OUTPUTS, running.run(OUTPUTS, {"picture": np.stack(pictures)}), strict=True))


def pixels(path, model):
    return np.atleast_3d(read_picture(path, grey=model.spec.channels == 1))


def assert_gives(golden, model, session, opset=17):
    options = {"end_to_end": True, "nms": True, "conf": golden.conf, "iou": golden.iou}
    graph = export_onnx(model, opset, **options)
    onnx.checker.check_model(graph, full_check=True)
    running = session(graph)
    for case in golden.pictures:
        picture = pixels(case.path, model)
        outputs = run(running, [picture])
        assert (np.diff(outputs["scores"]) <= 0).all()
        found = detections_in(outputs, picture, golden.names)
        assert len(found) == len(case.detections)
        assert_same_detections(found, case.detections, golden.conf, golden.iou, model.spec.nms_beta)


def test_the_cases_hold_both_kinds_of_nms_and_boxes_with_two_labels(models):
    assert [models[name].spec.nms_beta for name in BOTH_KINDS] == [None, 0.9]
    for name in BOTH_KINDS:
        boxes = read_golden(FOLDER / f"{name}.json").pictures[0].detections.xyxy
        assert len(np.unique(boxes, axis=0)) < len(boxes)


@pytest.mark.parametrize("opset", [11, 13, 21])
@pytest.mark.parametrize("name", CASES)
def test_every_head_gives_darknets_detections(name, opset, models, session):
    assert_gives(read_golden(FOLDER / f"{name}.json"), models[name], session, opset)


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4-tiny"])
def test_trained_models_give_darknets_detections(name, tiny_weights, session):
    golden = read_golden(GOLDENS / f"{name}.json")
    model = load_model(golden.model.cfg, size=golden.model.size, darknet=golden.darknet)
    assert_gives(golden, model, session)


@pytest.mark.parametrize("batch", [3, "dynamic"])
@pytest.mark.parametrize("name", BOTH_KINDS)
def test_each_picture_of_a_batch_gets_the_detectors_result(name, batch, models, session):
    model = models[name]
    picture = pixels(PICTURES[0], model)
    pictures = [picture, picture * 0, picture[::-1]]
    graph = export_onnx(model, batch=batch, end_to_end=True, nms=True, conf=0.4, iou=0.2)
    outputs = run(session(graph), pictures)
    with Detector(model, runtime="cpu", conf=0.4, iou=0.2) as detector:
        for index in (0, 2):
            found = detections_in(outputs, picture, model.spec.names, index)
            wanted = detector(pictures[index])
            assert len(found) == len(wanted) > 0
            assert_same_detections(found, wanted, 0.4, 0.2, model.spec.nms_beta)


@pytest.mark.parametrize("name", BOTH_KINDS)
def test_a_picture_with_no_objects_gives_only_padding(name, models, session):
    graph = export_onnx(models[name], end_to_end=True, nms=True, conf=1)
    outputs = run(session(graph), [pixels(PICTURES[0], models[name])])
    assert [np.unique(outputs[name]).tolist() for name in OUTPUTS] == [[0], [0], [0], [-1], [0]]


def test_past_its_cap_nms_loses_only_the_lowest_scores(models, session, monkeypatch):
    monkeypatch.setattr(nms, "MAX_CANDIDATES", 8)
    model, golden = models["sampling"], read_golden(FOLDER / "sampling.json")
    picture, wanted = pixels(golden.pictures[0].path, model), golden.pictures[0].detections
    graph = export_onnx(model, end_to_end=True, nms=True, conf=golden.conf)
    outputs = run(session(graph), [picture])
    found = detections_in(outputs, picture, golden.names)
    assert outputs["candidates"].item() >= len(wanted) > 8
    assert 0 < len(found) < len(wanted)
    assert_same_detections(found, wanted[: len(found)], golden.conf, 0.45, model.spec.nms_beta)
