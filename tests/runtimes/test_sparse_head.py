"""Which networks leave their last convolutions to the kernels. The goldens cover the results."""

import pytest

from tests.support import assert_same, golden_cases
from yolotrt import Detector
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.regression.seeded import write_weights
from yolotrt.runtimes.gpu.tensorrt import planning
from yolotrt.runtimes.gpu.tensorrt.sparse_head import sparse_head

HEAD = """
[convolutional] filters=16 size=3 pad=1 activation={}
[convolutional] filters=6 size=1 activation=linear
[yolo] classes=1 anchors=9,9
"""
CFG = "[net] width=32 height=32 channels=3 [maxpool] size=2 stride=2"
CFG += HEAD.format("mish") + "[route] layers=0" + HEAD.format("mish # second")


@pytest.mark.parametrize(
    ("old", "new", "start", "outputs"),
    [
        ("", "", 0, [1, 5]),
        ("", "", 1, None),
        ("filters=16", "filters=12", 0, None),
        ("size=1", "size=3 pad=1", 0, None),
        ("size=1", "size=1 groups=2", 0, None),
        ("linear", "logistic", 0, None),
        ("mish", "tanh", 0, None),
        ("mish # second", "leaky", 0, None),
        ("layers=0", "layers=1", 0, None),
        ("layers=0", "layers=2", 0, None),
    ],
)
def test_only_what_the_kernels_compute_is_given_to_them(old, new, start, outputs, tmp_path):
    cfg = tmp_path / "heads.cfg"
    cfg.write_text(CFG.replace(old, new).replace(" # second", "").replace(" ", "\n"))
    write_weights(read_cfg(cfg), cfg.with_suffix(".weights"), 0, "alexeyab")
    model = load_model(cfg)
    sparse = sparse_head(model.network, model.parameters, start)
    assert (sparse and sparse.outputs) == outputs
    if sparse:
        assert sparse.network.layers[1].activation == "linear"
        assert model.network.layers[1].activation == "mish"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", {}), ("fp16", {"score": 0.02, "pixels": 1.0})]
)
def test_heads_that_stay_in_the_engine(precision, tolerance, residual, tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOTRT_CACHE", str(tmp_path))
    monkeypatch.setattr(planning, "sparse_head", lambda *_: None)
    with Detector(residual, runtime="tensorrt", precision=precision, conf=0.1) as detect:
        for picture, expected in golden_cases():
            assert_same(expected, detect(picture), **tolerance)
