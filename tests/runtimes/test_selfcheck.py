"""The self-check passes sound engines and catches planted faults."""

import json
import logging
import shutil

import numpy as np
import onnx
import pytest

from tests.support import ROOT, assert_same, golden_cases
from yolotrt import Detector, YoloTrtError
from yolotrt.darknet.forward import forward
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.darknet.precision import Precision, Scales
from yolotrt.export.formats import choose_formats
from yolotrt.regression.seeded import write_weights
from yolotrt.runtimes import cache
from yolotrt.runtimes.built import Built
from yolotrt.runtimes.cpu import CpuRuntime
from yolotrt.runtimes.gpu import machine, selfcheck
from yolotrt.runtimes.gpu.kernels import DETAILS
from yolotrt.runtimes.gpu.tensorrt import build, planning
from yolotrt.vision.letterbox import network_input


@pytest.fixture
def cfg(residual, tmp_path):
    """A copy that no cache has seen."""
    copy = shutil.copytree(residual.parent, tmp_path / "model") / residual.name
    copy.write_text(f"# {np.random.default_rng().integers(1 << 62)}\n{copy.read_text()}")
    return copy


def wrong_layer(job, details):
    graph = onnx.load_from_string(job.graph)
    kernel = [x for x in graph.graph.initializer if len(x.dims) == 4 and x.dims[2] == 3][1]
    turned = onnx.numpy_helper.to_array(kernel).swapaxes(2, 3)
    kernel.CopyFrom(onnx.numpy_helper.from_array(turned, kernel.name))
    return job._replace(graph=graph.SerializeToString())


def wrong_layout(job, details):
    """The engine takes NCHW, where our kernel writes channel-last."""
    assert details["input"] in details["layouts"]
    return job._replace(layouts=tuple(x for x in job.layouts if x[0] != details["input"]))


def plant(monkeypatch, fault, when=lambda batch, fused: fused):
    prepare = planning.prepare

    def faulty(model, precision, batch, gpu, *, fused, **options):
        job, parts = prepare(model, precision, batch, gpu, fused=fused, **options)
        return fault(job, json.loads(parts[DETAILS])) if when(batch, fused) else job, parts

    monkeypatch.setattr(planning, "prepare", faulty)


def assert_right(detect):
    for picture, expected in golden_cases():
        assert_same(expected, detect(picture), score=0.02, pixels=1.0)


def test_a_wrong_layout_gives_way_to_a_plain_engine(cfg, any_gpu, monkeypatch, caplog):
    plant(monkeypatch, wrong_layout)
    caplog.set_level(logging.INFO)
    with Detector(cfg, runtime="tensorrt", precision="fp16", conf=0.1) as detect:
        assert_right(detect)
    assert "plain engine, without yolotrt's fused kernels: the self-check failed" in caplog.text
    assert caplog.text.count("Self-check passed") == 1
    caplog.clear()
    Detector(cfg, runtime="tensorrt", precision="fp16").close()
    assert caplog.text == ""


def test_an_engine_that_is_wrong_both_ways_is_an_error_and_is_not_kept(cfg, stand_in, monkeypatch):
    plant(monkeypatch, wrong_layer, lambda batch, fused: True)
    before = {entry.path for entry in cache.entries()}
    with pytest.raises(YoloTrtError, match=r"self-check failed: for picture 1 of 1, the head at"):
        Detector(cfg, runtime="tensorrt")
    kept = {entry.path for entry in cache.entries()} - before
    assert [path.name.partition("-")[0] for path in kept] == ["reference"]


def test_each_batch_size_is_checked_and_falls_back_alone(cfg, stand_in, monkeypatch, caplog):
    plant(monkeypatch, wrong_layer, lambda batch, fused: fused and batch == 4)
    picture, expected = golden_cases()[0]
    with Detector(cfg, runtime="tensorrt", conf=0.1, batch=4) as detect:
        assert_same(expected, detect.batch([picture] * 4)[3])
    assert caplog.text.count("plain engine") == 1 and "picture 1 of 4" in caplog.text


def test_a_shortage_of_memory_is_no_reason_for_a_plain_engine(cfg, stand_in, caplog):
    stand_in.allocations_left = 0
    with pytest.raises(YoloTrtError, match="free GPU memory"):
        Detector(cfg, runtime="tensorrt")
    assert "plain" not in caplog.text


def test_an_engine_built_with_no_gpu_is_checked_when_loaded(cfg, stand_in, tmp_path, monkeypatch):
    model, path = load_model(cfg), tmp_path / "built"
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(machine, "find_gpus", tuple)
        plant(elsewhere, wrong_layer)
        parts = build.engine_parts(model, Precision(), 0, 1)
        Built(model.spec, "tensorrt", "fp32", build.target(0), parts).write(path)
    shutil.rmtree(cfg.parent)
    with pytest.raises(YoloTrtError, match="the self-check failed"):
        Detector(path)


def test_the_switch_leaves_every_layer_to_the_engine(cfg, stand_in, monkeypatch):
    monkeypatch.setenv("YOLOTRT_FUSED_KERNELS", "0")
    details = json.loads(build.engine_parts(load_model(cfg), Precision("fp16"), 0, 1)[DETAILS])
    assert (details["input"], details["layouts"], details["postprocessing"]) == (
        ("input", {}, ["x", []])
    )
    monkeypatch.setenv("YOLOTRT_FUSED_KERNELS", "off")
    with pytest.raises(YoloTrtError, match="set it to 0 or 1"):
        Detector(cfg, runtime="tensorrt")


class OnTheCpu(CpuRuntime):
    """The CPU's imitation of a precision, in batches. `spoil` may alter the staged pictures."""

    def __init__(self, model, precision, spoil=list):
        super().__init__(model.spec, self.compile(model, precision, 0, 1), 0, None)
        self._spoil = spoil

    def stage(self, picture):
        return super().stage(picture.bgr() if hasattr(picture, "bgr") else picture)

    def run(self, staged, threshold, batch):
        found = [super(OnTheCpu, self).run([one], threshold, 1) for one in self._spoil(staged)]
        values = np.vstack([one.values for one in found])
        return found[0]._replace(numbers=np.arange(len(values))[::-1], values=values[::-1])


def reference_for(model, name):
    ranges = dict.fromkeys(range(len(model.network.layers)), 1.0)

    def measure(layer, role, values):
        if role == "output":
            ranges[layer] = float(np.quantile(np.abs(values), 0.9999))
        return values

    tensor = network_input(ROOT / "samples" / "dog.jpg", model.spec)
    forward(model.network, model.parameters, tensor, measure)
    precision = Precision(name, Scales(ranges) if name == "int8" else None)
    formats = choose_formats(model, model.parameters, precision)
    return precision, selfcheck.compute_reference(model, formats)


@pytest.mark.parametrize("name", ["fp32", "fp16", "int8"])
def test_the_tolerance_has_room_for_the_precision_but_not_for_a_wrong_layer(name, tiny_weights):
    model = load_model("yolov4-tiny", tiny_weights / "yolov4-tiny.weights", size=160)
    precision, reference = reference_for(model, name)
    assert selfcheck.check(OnTheCpu(model, precision), reference, 1) < 0.6
    model.network.layers[10].activation = "linear"
    with pytest.raises(selfcheck.CheckError):
        selfcheck.check(OnTheCpu(model, precision), reference, 1)


@pytest.mark.parametrize("place", range(1, 4))
def test_every_place_of_a_batch_counts(place, residual):
    model = load_model(residual)
    mixed = OnTheCpu(model, Precision(), lambda x: [*x[:place], x[place - 1], *x[place + 1 :]])
    kind = "video frame" if place % 2 else "picture"
    with pytest.raises(selfcheck.CheckError, match=f"for {kind} {place + 1} of 4"):
        selfcheck.check(mixed, selfcheck.compute_reference(model, None), 4)


@pytest.mark.parametrize("name", ["bugs", "classic", "merging", "sampling"])
def test_the_numpy_reference_computes_every_kind_of_layer(name, tmp_path):
    cfg = ROOT / "tests" / "networks" / "kinds" / f"{name}.cfg"
    fork = "pjreddie" if "pjreddie" in read_cfg(cfg).forks else "alexeyab"
    write_weights(read_cfg(cfg), tmp_path / "weights", 0, fork)
    model = load_model(cfg, tmp_path / "weights", darknet=fork)
    reference = selfcheck.compute_reference(model, None)
    assert selfcheck.check(OnTheCpu(model, Precision()), reference, 1) < 0.1
