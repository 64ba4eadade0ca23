"""The whole of `eval` against the figures of AlexeyAB's `darknet detector map`."""

import json

import pytest

from tests.evaluation.darknet_map import MODELS, RECORDED, SETS, write_model, write_set
from yolotrt.cli.main import main

pytest.importorskip("faster_coco_eval")


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", SETS)
def test_darknets_ap50_is_matched(name, model, tmp_path, capsys):
    recorded = json.loads(RECORDED.read_text())[name]
    data = write_set(tmp_path, name, recorded["labels"])
    cfg, weights = write_model(tmp_path, model)
    options = ["--darknet=alexeyab", "--runtime=cpu", "--format=json"]
    assert main(["eval", str(data), f"--model={cfg}", f"--weights={weights}", *options]) == 0
    result, expected = json.loads(capsys.readouterr().out), recorded[model]

    assert result["objects"] == expected["objects"]
    assert round(result["darknet_ap50"], 6) == expected["map"]
    percent = {one["name"]: round(one["darknet_ap50"] * 100, 2) for one in result["classes"]}
    assert {name: ap for name, ap in percent.items() if ap} == expected["percent"]
