"""Every layer kind, option, activation and head against a real Darknet, on each runtime."""

from dataclasses import replace

import pytest

from tests.networks.kinds import CASES, CONF, FOLDER, LAYERS, PICTURES, assert_recorded_layers
from tests.support import GENERAL_RUNTIMES
from yolotrt.darknet.activations import ACTIVATIONS
from yolotrt.darknet.layers import Layer
from yolotrt.detector import Detector
from yolotrt.regression.verification import verify
from yolotrt.runtimes import trace
from yolotrt.vision.postprocess import Postprocessor


@pytest.mark.parametrize("name", LAYERS)
@GENERAL_RUNTIMES
def test_each_layer_is_darknets(name, runtime, tmp_path):
    model = LAYERS[name].load(tmp_path)
    found = trace(model, PICTURES[0], runtime)
    assert found.runtime == runtime
    assert_recorded_layers(name, model, found.layers)


@pytest.mark.parametrize("name", CASES)
@GENERAL_RUNTIMES
def test_the_detections_are_darknets(name, runtime, tmp_path):
    with Detector(CASES[name].load(tmp_path), runtime=runtime) as detector:
        result = verify(FOLDER / f"{name}.json", detector)
    assert result, str(result)
    assert sum(check.match.matched for check in result.pictures) >= 5


def test_the_networks_use_every_kind_activation_and_head(tmp_path):
    models = {name: case.load(tmp_path) for name, case in CASES.items()}
    layers = [layer for name in LAYERS for layer in models[name].network.layers]
    assert {type(layer) for layer in layers} == set(Layer.KINDS.values())
    assert {layer.activation for layer in layers} == set(ACTIVATIONS)
    kinds = {"yolo", "new_coords", "gaussian", "softmax", "raw_classes"}
    assert {model.spec.kind for model in models.values()} == kinds


@pytest.mark.parametrize("name", CASES)
def test_every_head_has_a_part_in_the_detections(name, tmp_path):
    model = CASES[name].load(tmp_path)
    layers = trace(model, PICTURES[0], "cpu").layers
    for head in model.spec.heads:
        alone = Postprocessor(replace(model.spec, heads=(head,)))
        assert alone.from_heads([layers[head.layer]], (96, 72), CONF, 0.45), head
