import json
import shutil

import cv2
import numpy as np
import onnx
import pytest

from tests.quantization.conftest import SIZE
from tests.support import DOG
from yolotrt import Detector, YoloTrtError
from yolotrt.cli.main import main
from yolotrt.darknet.model import load_model
from yolotrt.quantization import calibrate

MODEL = ["--model", "yolov3-tiny", "--size", str(SIZE), "--darknet", "alexeyab"]
BUILD = ["build", *MODEL, "--runtime", "cpu"]
INT8 = ["--precision", "int8", "--calibration"]
CALIBRATING = "This happens once"


@pytest.fixture(autouse=True)
def here(tiny_weights, quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_pictures_a_saved_calibration_and_a_built_file_detect_alike(model, folder, capsys):
    saving = ["--budget", "5", "--save-calibration", "scales.json", "-o", "built"]
    assert main([*BUILD, *INT8, str(folder), *saving]) == 0
    assert "Layers kept in FP16" in capsys.readouterr().err
    with open("scales.json") as file:
        assert json.load(file)["gate"]["budget"] == 5

    options = {"runtime": "cpu", "precision": "int8"}
    found = Detector(model, calibration=folder, budget=5, **options)(DOG)
    assert "bicycle" in found.class_name
    assert Detector(model, calibration="scales.json", **options)(DOG).to_dicts() == found.to_dicts()
    assert Detector("built")(DOG).to_dicts() == found.to_dicts()
    assert Detector(model, runtime="cpu")(DOG).to_dicts() != found.to_dicts()
    with pytest.raises(YoloTrtError, match="leave --calibration out"):
        Detector("built", calibration=np.zeros((8, 4, 4, 3), np.uint8))

    assert main(["export", *MODEL, *INT8, "scales.json", "-o", "int8.onnx"]) == 0
    assert "QuantizeLinear" in {node.op_type for node in onnx.load("int8.onnx").graph.node}


def test_the_cache_goes_by_content(model, folder, quick, tmp_path):
    def calibrates(model, pictures, budget=50):
        quick.clear()
        calibrate(model, pictures, "cpu", budget=budget)
        assert "Layers kept in FP16" in quick.text
        return "points lost on cpu" in quick.text

    assert calibrates(model, folder)
    moved = shutil.copytree(folder, tmp_path / "moved")
    assert not calibrates(model, moved, 50.0)
    assert calibrates(model, moved, 60)
    assert calibrates(load_model("yolov3-tiny", size=SIZE + 32, darknet="alexeyab"), moved)
    cv2.imwrite(str(moved / "0.bmp"), cv2.imread(str(DOG)))
    assert calibrates(model, moved)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--precision", "int8"], "give --calibration"),
        (["--calibration", "x"], "calibration is for int8, not fp32"),
        (["--precision", "fp16", "--budget", "2"], "budget is for int8, not fp16"),
        (["--save-calibration", "x.json"], "save-calibration is for int8"),
        ([*INT8, "x", "--budget", "-1"], "from 0 to 100"),
        ([*INT8, "x", "--budget", "nan"], "from 0 to 100"),
        ([*INT8, "x", "--save-calibration", "x/0.jpg"], "ends in .json"),
        ([*INT8, "x", "--save-calibration", "a.json", "-o", "./a.json"], "wanted by two outputs"),
        ([*INT8, str(DOG)], "at least 6 different pictures"),
    ],
)
def test_refusals(arguments, words, capsys):
    assert main([*BUILD, *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
