"""Loading a TensorRT engine, on the stand-in GPU."""

import subprocess
import sys

import pytest

from tests.support import ROOT
from yolotrt import Detector, YoloTrtError
from yolotrt.runtimes.gpu.tensorrt import versions


def test_a_failure_is_told_in_tensorrts_own_words(residual, stand_in, monkeypatch):
    from tests.standin import tensorrt

    def refuse(driver, plan, logger):
        logger.log(logger.ERROR, "Error Code 6: The engine plan file\nis not compatible")

    Detector(residual, runtime="tensorrt").close()
    monkeypatch.setattr(tensorrt, "Engine", refuse)
    with pytest.raises(YoloTrtError, match=r"load the engine: Error Code 6: .* not compatible$"):
        Detector(residual, runtime="tensorrt")


def test_tensorrt_rtx_compiles_an_engine_only_once(residual, stand_in, monkeypatch):
    from tests.standin.tensorrt import RuntimeCache

    monkeypatch.setattr(versions.library(), "__name__", "tensorrt_rtx")
    monkeypatch.setattr(RuntimeCache, "compilations", 0)
    for _ in range(2):
        Detector(residual, runtime="tensorrt").close()
    assert RuntimeCache.compilations == 1


def test_preparing_and_checking_an_engine_load_no_onnx_runtime(residual):
    script = """
import sys
from yolotrt.darknet.model import load_model
from yolotrt.darknet.precision import Precision
from yolotrt.export.formats import choose_formats
from yolotrt.runtimes.gpu import selfcheck
from yolotrt.runtimes.gpu.tensorrt import build, planning
model, fp16 = load_model(sys.argv[1]), Precision("fp16")
planning.prepare(model, fp16, 1, None)
selfcheck.compute_reference(model, choose_formats(model, model.parameters, fp16))
sys.exit("onnxruntime" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, residual], cwd=ROOT, check=True)
