"""FP16 on models that do not fit it. Scaling a leaky layer up and the next down cancels out."""

import shutil

import numpy as np
import pytest

from tests.support import GENERAL_RUNTIMES, assert_same, golden_cases
from yolotrt import Detector, YoloTrtError
from yolotrt.darknet.model import load_model
from yolotrt.vision.postprocess import Postprocessor

FP16 = {"score": 0.02, "pixels": 1.0}


def rescaled(residual, folder, layer, factor):
    model = load_model(residual)
    arrays = [{k: v.copy() for k, v in layer.items()} for layer in model.parameters.arrays]
    arrays[layer]["scale"] *= factor
    arrays[layer]["bias"] *= factor
    arrays[layer + 1]["kernel"] /= factor
    body = b"".join(array.tobytes() for layer in arrays for array in layer.values())
    (folder / "scaled.weights").write_bytes(model.weights.read_bytes()[:20] + body)
    return shutil.copy(residual, folder / "scaled.cfg")


@pytest.mark.parametrize(("layer", "factor", "kept"), [(1, 2.0**20, "1, 2"), (3, 2.0**-20, "3, 4")])
@GENERAL_RUNTIMES
def test_such_layers_stay_in_float32(layer, factor, kept, residual, runtime, tmp_path, caplog):
    cfg = rescaled(residual, tmp_path, layer, factor)
    with Detector(cfg, runtime=runtime, precision="fp16", conf=0.1) as detect:
        for picture, expected in golden_cases():
            assert_same(expected, detect(picture), **FP16)
    assert f"stay in float32: {kept}" in caplog.text or runtime == "tensorrt"


@GENERAL_RUNTIMES
def test_an_ordinary_model_keeps_none(residual, runtime, caplog):
    with Detector(residual, runtime=runtime, precision="fp16", conf=0.1) as detect:
        for picture, expected in golden_cases():
            assert_same(expected, detect(picture), **FP16)
    assert "float32" not in caplog.text


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_an_overflow_while_running_is_an_error_and_not_an_empty_result(value, residual):
    model = load_model(residual)
    heads = [np.full(head.shape, -9, np.float32) for head in model.network.heads]
    heads[1][4, 0, 0] = value
    with pytest.raises(YoloTrtError, match="--precision fp32"):
        Postprocessor(model.spec).from_heads(heads, (96, 64), 0.5, 0.45)
