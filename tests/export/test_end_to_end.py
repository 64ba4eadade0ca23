"""`export --end-to-end` under ONNX Runtime, with none of this package's code but NMS."""

import json
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest

from tests.export.conftest import after_nms
from tests.goldens import FOLDER as GOLDENS
from tests.networks.kinds import CASES, FOLDER, PICTURES
from tests.networks.parity import assert_same_detections
from tests.networks.writing import HEAD, write_model
from yolotrt.darknet.model import load_model
from yolotrt.darknet.precision import Scales
from yolotrt.export import export_onnx
from yolotrt.regression.golden import read_golden
from yolotrt.vision.letterbox import network_input
from yolotrt.vision.postprocess import Postprocessor


def detect(running, path, conf):
    settings = {k: json.loads(v) for k, v in running.get_modelmeta().custom_metadata_map.items()}
    grey = running.get_inputs()[0].shape[3] == 1
    picture = np.atleast_3d(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE if grey else 1))
    boxes, scores = running.run(["boxes", "scores"], {"picture": picture[None]})
    outputs, names = {"boxes": boxes, "scores": scores}, tuple(settings["names"])
    return after_nms(outputs, picture, names, conf, settings["iou"], settings["nms_beta"])


def assert_gives(running, path):
    golden = read_golden(path)
    for picture in golden.pictures:
        found = detect(running, picture.path, golden.conf)
        assert (len(found), found.names) == (len(picture.detections), golden.names)
        assert_same_detections(found, picture.detections, golden.conf, golden.iou)


@pytest.mark.parametrize("opset", range(9, 22))
@pytest.mark.parametrize("name", CASES)
def test_every_head_matches_its_golden(name, opset, models, session):
    graph = export_onnx(models[name], opset, end_to_end=True)
    onnx.checker.check_model(graph, full_check=True)
    assert_gives(session(graph), FOLDER / f"{name}.json")


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov3-tiny-alexeyab", "yolov4-tiny"])
def test_trained_models_match_their_goldens(name, tiny_weights, session):
    golden = read_golden(GOLDENS / f"{name}.json")
    model = load_model(golden.model.cfg, size=golden.model.size, darknet=golden.darknet)
    assert_gives(session(export_onnx(model, end_to_end=True)), GOLDENS / f"{name}.json")


@pytest.mark.parametrize("letterbox", [True, False])
@pytest.mark.parametrize("size", [(416, 416), (33, 20), (2, 1)])
def test_the_resize_inside_is_the_detectors_to_the_bit(size, letterbox, tmp_path, session):
    model = write_model(tmp_path, "net width={} height={} channels=3".format(*size), *HEAD)
    model = replace(model, spec=replace(model.spec, letterbox=letterbox))
    graph = export_onnx(model, end_to_end=True)
    graph.graph.output.append(onnx.ValueInfoProto(name="input"))
    running, rng = session(graph), np.random.default_rng(0)
    slivers = [(1, 1), (1, 50), (50, 1), (3, 10000), (10000, 3)]
    for sides in [*slivers, (240, 200), size[::-1], *rng.integers(2, 600, (8, 2))]:
        picture = rng.integers(0, 256, (*sides, 3), np.uint8)
        boxes, scores, tensor = running.run(None, {"picture": picture[None]})
        np.testing.assert_array_equal(tensor[0], network_input(picture, model.spec))
        assert np.isfinite(boxes).all() and np.isfinite(scores).all()


@pytest.mark.parametrize("batch", [2, "dynamic"])
def test_a_batch_gives_what_its_pictures_give_alone(batch, models, session):
    pictures = np.random.default_rng(0).integers(100, 140, (2, 50, 70, 3), np.uint8)
    graph = export_onnx(models["sampling"], batch=batch, end_to_end=True)
    onnx.checker.check_model(graph, full_check=True)
    together = session(graph).run(None, {"picture": pictures})
    single = session(export_onnx(models["sampling"], end_to_end=True))
    for index, picture in enumerate(pictures):
        for found, alone in zip(
            together, single.run(None, {"picture": picture[None]}), strict=True
        ):
            np.testing.assert_allclose(found[index], alone[0], atol=1e-4)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_lower_precisions_keep_the_resize_and_decoding_in_float32(precision, models, session):
    model = models["sampling"]
    ranges = dict.fromkeys(range(len(model.network.layers)), 8.0)
    scales = Scales(ranges) if precision == "int8" else None
    graph = export_onnx(model, precision=precision, scales=scales, end_to_end=True)
    onnx.checker.check_model(graph, full_check=True)
    outside = [x for x in graph.graph.initializer if not x.name.startswith("layer")]
    assert {x.data_type for x in outside} == {onnx.TensorProto.FLOAT, onnx.TensorProto.INT64}
    picture = cv2.imread(str(PICTURES[0]))
    plain = session(export_onnx(model, precision=precision, scales=scales))
    heads = [x[0] for x in plain.run(None, {"input": network_input(picture, model.spec)[None]})]
    expected = Postprocessor(model.spec).from_heads(heads, picture.shape[1::-1], 0.3, 0.45)
    assert expected
    assert_same_detections(detect(session(graph), PICTURES[0], 0.3), expected, 0.3, 0.45)
