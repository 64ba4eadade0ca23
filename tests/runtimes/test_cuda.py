"""The cuda runtime's own kernels, on the stand-in GPU and on a real one."""

import random
from contextlib import closing, suppress

import numpy as np
import pytest

from tests.networks.test_random import Draw
from tests.networks.writing import HEAD, NET, write_cfg, write_model
from tests.standin.machine import install
from tests.support import RESIDUAL, assert_same, golden_cases
from yolotrt import Detector, YoloTrtError
from yolotrt.cli.main import main
from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.regression import verify
from yolotrt.runtimes import trace
from yolotrt.runtimes.base import NetworkInput
from yolotrt.runtimes.gpu.cuda.planning import refusal
from yolotrt.vision.postprocess import find_candidates

pytest.importorskip("cuda.bindings")
from yolotrt.runtimes.gpu.cuda import runtime as cuda

GPU = [pytest.param(name, marks=pytest.mark.gpu("cuda")) for name in ("real", "real without wgmma")]
ERROR = 5e-6
"""Of the largest magnitude in a layer, or of 1 if that is less."""

AWKWARD = (
    "net width=13 height=11 channels=3",
    "conv filters=5 size=3 pad=1 activation=leaky",
    "conv filters=48 size=3 pad=1 dilation=2 activation=mish",
    "conv filters=48 size=1 groups=3 activation=leaky",
    "shortcut from=-2",  # is added by the convolution
    "conv filters=21 size=2 stride_x=2 stride_y=1 padding=1 activation=linear",
    "maxpool size=3 stride=1",
    "shortcut from=-2 activation=leaky",
    "conv filters=32 size=1 activation=leaky",
    "shortcut from=4",  # has fewer channels
    "route layers=8,5",  # both are written in place
    "route layers=7,9,6,7",  # the last two lie across groups, and the first is read twice
    "conv filters=128 size=3 pad=1 activation=leaky",
    "route layers=-1 groups=2 group_id=1",
    "route layers=12,7 groups=4 group_id=3",
    "maxpool size=2 stride=2",
    "upsample stride=3 scale=-0.5",
    "dropout",
    "conv filters=7 size=1 activation=linear",
    HEAD[1],
    "route layers=-2",
    HEAD[1],
)


@pytest.fixture
def gpu(request, monkeypatch, tmp_path_factory):
    """The stand-in as a Hopper, unless the test's parameter says otherwise."""
    kind = getattr(request, "param", (9, 0))
    if kind == "real without wgmma":
        source = cuda.source
        monkeypatch.setattr(
            cuda, "source", lambda names: source(names).replace("HOPPER 1", "HOPPER 0")
        )
    elif kind != "real":
        install(monkeypatch, tmp_path_factory.getbasetemp() / "stand-in-cache", kind)


def on(*kinds):
    return pytest.mark.parametrize("gpu", [*kinds, *GPU], indirect=True, ids=str)


def assert_close(found, expected, what):
    assert found.shape == expected.shape, what
    assert np.abs(found - expected).max() <= ERROR * max(np.abs(expected).max(), 1), what


def assert_as_on_the_cpu(model, batch):
    """Every layer of a trace, and then the heads with all that is fused or written in place."""
    tensor = np.random.default_rng(0).random(model.network.input, np.float32)
    expected, found = (trace(model, tensor, name).layers for name in ("cpu", "cuda"))
    for layer in model.network.layers:
        assert_close(found[layer.index], expected[layer.index], layer)
    heads = [expected[head.index] for head in model.network.heads]
    rows = find_candidates(model.spec, heads, (0, 0), -np.inf).values
    parts = cuda.plan(model, "fp32", batch)
    with closing(cuda.CudaRuntime(model.spec, parts, 0, None)) as runtime:
        probe, other = (runtime.stage(NetworkInput(x)) for x in (tensor, tensor * np.inf))
        results = []
        for place in (0, batch - 1):
            staged = [probe if i == place else other for i in range(batch)]
            _, numbers, values = runtime.run(staged, -np.inf, batch)
            mine = numbers // len(rows) == place
            results.append(values[mine][numbers[mine].argsort()])
    assert_close(results[0], rows, "the heads")
    np.testing.assert_array_equal(*results)


@on((9, 0))
def test_it_gives_darknets_detections(gpu):
    result = verify(RESIDUAL, runtime="cuda", score_tolerance=2e-5)
    assert result, str(result)
    assert all(check.match.matched for check in result.pictures)


@on((8, 0))
def test_awkward_layers_give_the_same_at_any_place_in_a_batch(gpu, tmp_path):
    assert_as_on_the_cpu(write_model(tmp_path, *AWKWARD, fork="alexeyab"), batch=3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_random_networks(seed, gpu, tmp_path):
    draw, sections, layers = (
        Draw(random.Random(seed), True),
        ["net width=12 height=9 channels=3"],
        (),
    )
    while len(layers) < 16:
        section = (
            draw(layers).replace("filters=12", "filters=32").replace("filters=8", "filters=16")
        )
        with suppress(YoloTrtError):
            network = read_cfg(write_cfg(tmp_path, *sections, section, *HEAD))
            if not refusal(network, "fp32") and np.prod(network.heads[0].shape[1:]) < 300:
                sections, layers = [*sections, section], network.layers[: -len(HEAD)]
    print(" | ".join(sections))
    assert_as_on_the_cpu(write_model(tmp_path, *sections, *HEAD, fork="alexeyab", seed=seed), 2)


@on((9, 0))
def test_values_far_outside_fp16_are_as_exact(gpu, residual, tmp_path):
    """Scaling a leaky layer's channel up, and the next layer's weights for it down, cancels out."""
    model, random = load_model(residual), np.random.default_rng(0)
    arrays = [{k: v.copy() for k, v in layer.items()} for layer in model.parameters.arrays]
    for layer, powers in ((1, random.integers(-40, 40, 32)), (3, [40] * 16), (9, [-40] * 32)):
        if layer == 9:  # the route after the first head reads it too
            arrays[15]["kernel"][:, :32] *= np.float32(2.0**40)
        factors = np.exp2(powers).astype(np.float32)
        arrays[layer]["scale"] *= factors
        arrays[layer]["bias"] *= factors
        arrays[layer + 1]["kernel"] /= factors[:, None, None]
    body = b"".join(array.tobytes() for layer in arrays for array in layer.values())
    (tmp_path / "scaled.weights").write_bytes(model.weights.read_bytes()[:20] + body)
    with Detector(residual, tmp_path / "scaled.weights", runtime="cuda", conf=0.1) as detect:
        for picture, expected in golden_cases():
            assert_same(expected, detect(picture), score=2e-5)


def test_a_built_file_runs_without_the_weights(gpu, residual, tmp_path):
    built = tmp_path / "residual.yolotrt"
    assert main(["build", "--model", str(residual), "--runtime", "cuda", "-o", str(built)]) == 0
    picture, expected = golden_cases()[0]
    with Detector(built, conf=0.1) as detect:
        assert detect.runtime == "cuda"
        assert_same(expected, detect(picture))


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_built_in_models_are_covered(name):
    assert refusal(read_cfg(BUILT_IN[name].cfg), "fp32") is None


@pytest.mark.parametrize(
    ("section", "named"),
    [
        ("reorg3d stride=2", "[reorg3d] (layer 1"),
        ("sam from=0", "[sam] ("),
        ("conv filters=4 stride=2 antialiasing=1", "[convolutional] with antialiasing"),
        ("maxpool maxpool_depth=1", "[maxpool] with maxpool_depth"),
        ("upsample stride=-2", "[upsample] with a negative stride"),
        ("shortcut from=0 alpha=2", "[shortcut] with weights"),
        ("shortcut from=0,0", "[shortcut] from several layers"),
    ],
)
def test_other_layers_are_refused_by_name(section, named, tmp_path):
    network = read_cfg(write_cfg(tmp_path, NET, "conv filters=4", section, *HEAD))
    assert named in refusal(network, "fp32")


def test_other_precisions_are_refused(gpu, residual):
    with pytest.raises(YoloTrtError, match="only fp32, not fp16"):
        Detector(residual, runtime="cuda", precision="fp16")
