import os
from dataclasses import replace

import numpy as np
import pytest

from tests.support import DOG, GENERAL_RUNTIMES
from yolotrt import Detector, YoloTrtError, quantization
from yolotrt.darknet.model import load_model
from yolotrt.darknet.precision import Scales
from yolotrt.export.int8 import quantizable
from yolotrt.quantization import calibrate, gate, scoring, sensitivity
from yolotrt.quantization.gate import Gate
from yolotrt.quantization.labelling import Labelled, detect_labels
from yolotrt.quantization.pictures import Views
from yolotrt.quantization.ranges import measure_ranges
from yolotrt.runtimes import cache
from yolotrt.runtimes.cpu import CpuRuntime


@pytest.fixture(scope="module")
def sides(arrays):
    return Views(arrays[:4]), Views(arrays[4:], 5)


@pytest.fixture(scope="module")
def ranges(model, sides):
    return measure_ranges(model, sides[0])


@pytest.fixture(scope="module")
def judge(model, sides):
    return Gate(model, Labelled(*sides, detect_labels(model, sides[1])), budget=1)


def spoilt(ranges):
    """With a hundredfold range for the output of layer 12, which only convolution 13 reads."""
    return {**ranges, 12: 100 * ranges[12]}


def test_a_bad_range_is_caught_and_its_layer_kept(judge, ranges):
    bad = Scales(spoilt(ranges))
    assert judge.loss(bad) > 50
    passed = judge.check(bad)
    assert 13 in passed.scales.kept
    assert len(passed.scales.kept) <= 3
    assert judge.loss(passed.scales) <= 1
    assert "13" in str(passed).rpartition(":")[2]


@pytest.mark.slow
def test_a_calibration_that_clips_every_layer_is_caught(model, judge, ranges):
    bad = Scales({layer: limit / 20 for layer, limit in ranges.items()})
    assert judge.loss(bad) > 50
    assert judge.check(bad).scales.kept == set(quantizable(model.network))


def test_a_deep_network_is_ranked_in_groups(model, ranges, sides, monkeypatch):
    monkeypatch.setattr(sensitivity, "_GROUPS", 3)
    monkeypatch.setattr(sensitivity, "_GROUPS_SPLIT", 1)
    order = sensitivity.rank(model, spoilt(ranges), sides[0])
    assert order[0] == 13
    assert sorted(order) == quantizable(model.network)


@pytest.fixture
def scripted(judge, monkeypatch):
    """Makes the gate pass from a given number of kept layers. Gives the numbers that it tries."""

    def script(needed):
        tried = []

        def loss(scales, *_):
            tried.append(len(scales.kept))
            return 1.0 if tried[-1] >= needed else 1.01

        monkeypatch.setattr(gate, "rank", lambda model, *_: quantizable(model.network)[::-1])
        monkeypatch.setattr(judge, "loss", loss)
        return tried

    return script


@pytest.mark.parametrize("needed", range(11))
def test_the_fewest_and_worst_layers_are_kept(model, judge, ranges, scripted, needed):
    tried = scripted(needed)
    assert judge.check(Scales(ranges)).scales.kept == set(quantizable(model.network)[::-1][:needed])
    assert len(set(tried)) == len(tried) <= 7


def test_a_budget_that_even_fp16_misses_is_refused(judge, ranges, scripted):
    scripted(99)
    with pytest.raises(YoloTrtError, match=r"loses 1\.01 points .* even with no layer in INT8"):
        judge.check(Scales(ranges))


def test_pictures_with_nothing_in_them_are_refused(model, quick):
    walls = [np.full((40, 40, 3), 30 * shade, np.uint8) for shade in range(8)]
    with pytest.raises(YoloTrtError, match="finds 0 objects"):
        calibrate(model, walls, "cpu", budget=100)
    assert cache.entries() == []


@pytest.fixture
def engine(monkeypatch):
    """Stands in for TensorRT: the CPU, with `fault` applied to the scales of each build."""

    class Engine(CpuRuntime):
        name, built, fault, faulty_batch = "tensorrt", [], dict, 1

        @staticmethod
        def compile(model, precision, device, batch):
            Engine.built.append(scales := precision.scales)
            if batch != Engine.faulty_batch:
                return CpuRuntime.compile(model, precision, device, batch)
            faulty = replace(precision, scales=replace(scales, ranges=Engine.fault(scales.ranges)))
            return CpuRuntime.compile(model, faulty, device, batch)

    for module in (quantization, scoring):
        choose = lambda name, *_: Engine if name == "tensorrt" else CpuRuntime  # noqa: E731
        monkeypatch.setattr(module, "choose_runtime", choose)
    monkeypatch.setattr(quantization, "call_in_child", lambda function, *rest: function(*rest))
    return Engine


def test_a_search_on_the_cpu_leaves_one_confirming_build(model, arrays, quick, engine):
    searched = calibrate(model, arrays, "cpu", budget=5)
    quick.clear()
    for _ in range(2):
        confirmed = calibrate(model, arrays, "tensorrt", budget=5)
    assert engine.built == [searched.scales] == [confirmed.scales]
    assert confirmed.gate.runtime == "tensorrt"
    assert "on cpu" not in quick.text


def test_an_engine_that_fails_is_built_again_with_more_kept(model, arrays, quick, engine):
    engine.fault = lambda ranges: {**ranges, 0: 100 * ranges[0], 1: 100 * ranges[1]}
    confirmed = calibrate(model, arrays, "tensorrt", budget=5)
    assert 2 in confirmed.scales.kept - engine.built[0].kept
    assert engine.built[-1] == confirmed.scales
    assert confirmed.gate.loss <= 5


def test_a_wide_engine_faces_the_gate_before_it_runs(model, arrays, quick, engine, monkeypatch):
    def prepare(self, batch):
        self.more(batch)
        return 1

    def init(self, spec, parts, device, more):
        CpuRuntime.__init__(self, spec, parts, device, more)
        self.more = more

    engine.__init__, engine.prepare, engine.faulty_batch = init, prepare, 4
    engine.fault = lambda ranges: {**ranges, 0: 100 * ranges[0], 1: 100 * ranges[1]}
    monkeypatch.setattr("yolotrt.loading.choose_runtime", lambda *_: engine)
    with Detector(model, precision="int8", calibration=arrays, budget=5, batch=4) as detect:
        assert 2 not in engine.built[-1].kept
        detect.batch(arrays[:1])
    assert 2 in engine.built[-1].kept


def test_every_engine_is_scored_on_pictures_labelled_once(
    model, arrays, quick, engine, monkeypatch
):
    passes, shown = [], Views.shown
    monkeypatch.setattr(
        Views, "shown", lambda views, doing: passes.append(doing) or shown(views, doing)
    )
    for batch in (1, 4):
        calibrate(model, arrays, "tensorrt", budget=100, batches=(batch,))
    assert passes == ["Reading", "Labelling", "Calibrating", *["Checking"] * 3]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4-tiny"])
@GENERAL_RUNTIMES
def test_the_real_models_pass_the_gate(name, runtime, tiny_weights):
    if not (photographs := os.environ.get("YOLOTRT_TEST_PHOTOS")):
        pytest.skip("needs a folder of photographs in $YOLOTRT_TEST_PHOTOS")
    model = load_model(name)
    passed = calibrate(model, photographs, runtime)
    assert (passed.gate.runtime, passed.gate.budget) == (runtime, 1)
    assert passed.gate.loss <= 1
    assert len(passed.scales.kept) < len(quantizable(model.network))

    def engines():
        return [entry.path for entry in cache.entries()]

    before = engines()
    with Detector(model, runtime=runtime, precision="int8", calibration=photographs) as detect:
        assert "dog" in detect(DOG, conf=0.25).class_name
    assert [path for path in engines() if path not in before and "engine-" in path.name] == []
