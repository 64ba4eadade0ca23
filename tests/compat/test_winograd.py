"""Winograd's method and the blocked layout, against the runtime that is checked against Darknet."""

import random
from platform import machine

import numpy as np
import pytest

from tests.networks.test_random import Draw, random_sections
from tests.networks.writing import HEAD, write_model
from yolotrt import Detector
from yolotrt.compat import dnn
from yolotrt.compat.dnn import blocked, winograd
from yolotrt.runtimes.base import NetworkInput

pytestmark = pytest.mark.skipif(machine() not in ("x86_64", "AMD64"), reason="needs an x86 CPU")


def assert_same_rows(model):
    shape = model.network.input
    picture = NetworkInput(np.random.default_rng(0).random(shape, np.float32))
    with Detector(model, runtime="cpu") as detector:
        expected = detector.pipeline.runtime.run_one(picture, -np.inf).values
    found = winograd.winograd_runtime(model).run_one(picture, -np.inf).values
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-4)


@pytest.mark.parametrize("filters", [32, 128], ids=["one axis", "both axes"])
@pytest.mark.parametrize(
    ("width", "height"), [(8, 9), (10, 13), (14, 8), (16, 17), (18, 19), (19, 18), (33, 8)]
)
def test_tiles_that_overhang_by_any_amount(width, height, filters, tmp_path):
    sections = (f"conv filters={count} size=3 pad=1 activation=leaky" for count in (64, filters))
    net = f"net width={width} height={height} channels=3"
    assert_same_rows(write_model(tmp_path, net, *sections, *HEAD))


def test_a_channels_scale_spreads_over_blocked_pixels(tmp_path):
    layers = "conv filters=32 size=1", "maxpool size=8 stride=8", "scale_channels from=-2"
    net = "net width=8 height=8 channels=3"
    assert_same_rows(write_model(tmp_path, net, *layers, *HEAD, fork="alexeyab"))


@pytest.mark.parametrize("fork", ["pjreddie", "alexeyab"])
@pytest.mark.parametrize(
    "seeds", [range(15), pytest.param(range(15, 300), marks=pytest.mark.slow)], ids=str
)
def test_random_networks_that_enter_and_leave_the_layout(seeds, fork, tmp_path, monkeypatch):
    narrow = Draw.conv

    def wide(draw, layers):
        start = f"conv filters={draw.rng.choice((16, 24, 32, 32, 64, 128))} "
        if draw.rng.random() < 0.5:
            return start + "size=3 pad=1" + draw.activation("leaky", "mish")
        return start + narrow(draw, layers).split(maxsplit=2)[2]

    monkeypatch.setattr(Draw, "conv", wide)
    for seed in seeds:
        sections = random_sections(random.Random(seed), fork, tmp_path)
        print(f"seed {seed}:", " | ".join(sections))
        assert_same_rows(write_model(tmp_path, *sections, fork=fork, seed=seed))


def test_a_cpu_without_the_layout_gets_the_ordinary_runtime(tmp_path, monkeypatch):
    monkeypatch.setattr(blocked, "NCHWC", "not.registered")
    monkeypatch.setattr(winograd, "block_size", blocked.block_size.__wrapped__)
    model = write_model(tmp_path, "net width=32 height=32 channels=3", *HEAD)
    net = dnn.readNet(model.cfg, model.weights, runtime="cpu")
    net.enableWinograd(True)
    assert net.compiled((32, 32)).detector.precision == "fp32"
