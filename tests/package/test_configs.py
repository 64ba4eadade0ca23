"""The built-in cfgs against the stock ones, and in real Darknets."""

import numpy as np
import pytest

from tests.support import debian, libdarknet, reference
from yolotrt.darknet.catalog import BUILT_IN, CONFIGS
from yolotrt.darknet.layers import Layer
from yolotrt.darknet.names import read_names
from yolotrt.darknet.network import count_parameters, read_cfg
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.seeded import write_weights

HEADER_BYTES = 20


def stock(name, folder):
    if name.startswith("yolov4"):
        return reference(f"cfg/{name}.cfg")
    text = debian(f"{name}.cfg").read_text()
    if name == "yolov3-tiny":  # the one intended difference
        assert text.count("mask = 0,1,2") == 1
        text = text.replace("mask = 0,1,2", "mask = 1,2,3")
    (folder / "stock.cfg").write_text(text)
    return folder / "stock.cfg"


def plain(value):
    """Something equal for equal settings."""
    if isinstance(value, Layer):
        return value.index
    if hasattr(value, "__dict__"):
        return {key: plain(inner) for key, inner in vars(value).items()}
    return value


def settings(network):
    layers = [
        (layer.kind, {key: plain(value) for key, value in vars(layer).items() if key != "line"})
        for layer in network.layers
    ]
    return network.input, network.letter_box, set(network.forks), layers


def test_each_cfg_belongs_to_a_model():
    assert {path.stem for path in CONFIGS.glob("*.cfg")} == set(BUILT_IN)


@pytest.mark.parametrize("model", BUILT_IN.values(), ids=BUILT_IN)
def test_a_cfg_fits_its_official_weights_and_its_names(model):
    network = read_cfg(model.cfg)
    assert HEADER_BYTES + 4 * sum(map(count_parameters, network.layers)) == model.size
    assert {head.classes for head in network.heads} == {len(read_names(model.names))}


def test_the_names_are_darknets():
    assert read_names(BUILT_IN["yolov3"].names) == read_names(debian("coco.names"))


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_cfg_describes_the_stock_network(name, tmp_path):
    assert settings(read_cfg(BUILT_IN[name].cfg)) == settings(read_cfg(stock(name, tmp_path)))


@pytest.mark.parametrize(
    ("name", "fork"),
    [
        pytest.param(name, fork, marks=() if name.endswith("tiny") else pytest.mark.slow)
        for name in BUILT_IN
        for fork in ("pjreddie", "alexeyab")
        if fork == "alexeyab" or name.startswith("yolov3")
    ],
)
def test_a_real_darknet_gives_the_same_for_a_cfg_and_the_stock_one(name, fork, tmp_path):
    library, cfgs = libdarknet(fork), (BUILT_IN[name].cfg, stock(name, tmp_path))
    weights = tmp_path / "seeded.weights"
    write_weights(read_cfg(cfgs[0], 96), weights, fork=fork)
    picture = np.random.default_rng(0).integers(0, 256, (72, 96, 3), np.uint8)
    rows = []
    for cfg in cfgs:
        with Darknet(library, cfg, weights, (96, 96)) as darknet:
            rows.append(darknet.run(picture, conf=0.005).detections.to_dicts())
    weights.unlink()
    assert rows[0]
    assert rows[0] == rows[1]
