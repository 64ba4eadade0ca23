import numpy as np
import pytest

from yolotrt import YoloTrtError
from yolotrt.darknet.model import load_model
from yolotrt.quantization.pictures import Views
from yolotrt.quantization.ranges import MAGNITUDES, histogram, measure_ranges, percentile
from yolotrt.runtimes import trace


def counts(values):
    return histogram(np.asarray(values, np.float32).reshape(1, 1, -1))[: len(MAGNITUDES)]


def test_a_histogram_holds_every_magnitude_to_half_a_percent():
    values = np.random.default_rng(0).normal(size=5000) * np.logspace(-20, 20, 5000)
    recovered = np.repeat(MAGNITUDES, counts(values).astype(int))
    np.testing.assert_allclose(recovered, np.sort(np.abs(values)), rtol=0.005)


@pytest.mark.parametrize("draw", ["normal", "laplace", "uniform", "lognormal"])
def test_the_range_is_the_percentile_of_the_magnitudes(draw):
    values = getattr(np.random.default_rng(0), draw)(size=500_001)
    values[0] = -1e6
    expected = np.percentile(np.abs(values), 99.999, method="inverted_cdf")
    assert percentile(counts(values)) == pytest.approx(expected, rel=0.01)
    assert percentile(counts(values), 100) == pytest.approx(1e6, rel=0.01)


def test_a_dead_layer_has_a_range():
    assert 0 <= percentile(counts(np.zeros(10))) < 1e-30


def test_ranges_are_of_what_the_detector_computes(model, arrays):
    layers = trace(model, arrays[0], "cpu").layers
    expected = {index: percentile(counts(output)) for index, output in layers.items()}
    assert measure_ranges(model, Views(arrays[:1])) == expected


def test_weights_that_overflow_are_refused(model, arrays, tmp_path):
    data = model.weights.read_bytes()
    values = np.full((len(data) - 20) // 4, 100, np.float32)
    (tmp_path / "huge.weights").write_bytes(data[:20] + values.tobytes())
    huge = load_model("yolov3-tiny", tmp_path / "huge.weights", size=64)
    with pytest.raises(YoloTrtError, match=r"layer \d+ gives NaN or infinite"):
        measure_ranges(huge, Views(arrays[:1]))
