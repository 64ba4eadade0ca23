import json
import re
import shutil

import onnx
import pytest

from tests.goldens import FOLDER as GOLDENS
from tests.support import DOG, ROOT, yolotrt
from yolotrt.cli.main import main
from yolotrt.regression.golden import read_golden


@pytest.fixture
def files(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(models["softmax"].cfg, "m.cfg")
    shutil.copy(models["softmax"].weights, "m.weights")
    (tmp_path / "m.names").write_text('猫\n"a" \\ b\ntraffic light\n', "utf-8")
    return tmp_path


def test_export_writes_what_its_options_say(files):
    options = "--model m.cfg --opset 11 --batch dynamic --size 64x32 --end-to-end -o new/m.onnx"
    done = yolotrt("export", *options.split(), cwd=files)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr == "Wrote new/m.onnx: m 64x32, darknet pjreddie, opset 11, fp32\n"
    graph = onnx.load(files / "new" / "m.onnx")
    onnx.checker.check_model(graph, full_check=True)
    assert graph.opset_import[0].version == 11
    assert [
        onnx.helper.printable_value_info(x) for x in (*graph.graph.input, *graph.graph.output)
    ] == [
        "%picture[UINT8, batchxheightxwidthx3]",
        "%boxes[FLOAT, batchx1024x4]",
        "%scores[FLOAT, batchx1024x3]",
    ]
    settings = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
    assert settings["names"] == ["猫", '"a" \\ b', "traffic light"]
    assert (settings["conf"], settings["iou"], settings["nms_beta"]) == (0.5, 0.45, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--opset 6", "opset 6 is not supported; use 7 to 21"),
        ("--opset 22", "opset 22 is not supported; use 7 to 21"),
        ("--opset 8 --end-to-end", "needs opset 9 or later"),
        ("--opset 10 --end-to-end --nms", "needs opset 11 or later"),
        ("--nms", "give both"),
        ("--end-to-end --conf 0.3", "only by a graph with --end-to-end --nms"),
        ("--end-to-end --nms --iou 45", "give a number from 0 to 1"),
        ("--opset 12 --precision int8", "needs opset 13 or later"),
        ("--precision int8", "give --calibration"),
        ("--batch 0", "give a number from 1 up, or dynamic"),
        ("--batch=-1", "give a number from 1 up, or dynamic"),
        ("--batch many", "give a number from 1 up, or dynamic"),
        ("--size 0", "the limit is 1 to 8192"),
        ("-o m.weights", "is an input"),
        ("-o m.cfg", "is an input"),
        ("-o m.cfg/m.onnx", "cannot be written"),
        ("-o .", "is a folder"),
    ],
)
def test_a_bad_option_is_one_line_and_harms_no_file(options, message, files, capsys):
    (files / "m.onnx").write_bytes(b"\x08\x08\x12\x07yolotrt:earlier")
    before = {path: path.read_bytes() for path in files.iterdir()}
    assert main(["export", "--model", "m.cfg", "-o", "m.onnx", *options.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in files.iterdir()} == before


def test_hank_ais_resize_is_refused_end_to_end(tiny_weights, tmp_path, capsys):
    options = ["--model", "yolov4-tiny", "--darknet", "hank-ai", "-o", str(tmp_path / "m.onnx")]
    assert main(["export", "--end-to-end", *options]) == 1
    assert "cannot match --darknet hank-ai" in capsys.readouterr().err


def test_only_an_earlier_export_is_replaced_without_overwrite(files, capsys):
    command = ["export", "--model", "m.cfg", "-o", "m.onnx"]
    assert main(command) == main([*command, "--end-to-end", "--nms", "--conf", "0.3"]) == 0
    graph = onnx.load("m.onnx")
    settings = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
    assert (settings["kind"], settings["conf"], settings["iou"]) == ("nms", 0.3, 0.45)
    graph.producer_name = "pytorch"
    onnx.save(graph, "m.onnx")
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert onnx.load("m.onnx") == graph
    assert main([*command, "--overwrite"]) == 0


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4-tiny"])
def test_the_documented_examples_detect_as_darknet_does(
    name, tiny_weights, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DOG, tmp_path)
    page = (ROOT / "docs" / "export.md").read_text("utf-8")
    for command in re.findall(r"^yolotrt (export .* --end-to-end[^#]*)", page, re.M):
        assert main([*command.split(), "--model", name]) == 0
    golden, variables = read_golden(GOLDENS / f"{name}.json").pictures[0].detections, {}
    with_nms, without = re.findall(r"```python\n(.*?)```", page, re.S)
    for example in (with_nms, without):
        exec(example, variables)
        rows = golden[golden.confidence > variables["settings"]["conf"]].to_dicts()
        wanted = [f"{row['class_name']}: {row['confidence']:.0%}" for row in rows]
        printed = [line.partition(" [")[0] for line in capsys.readouterr().out.splitlines()]
        assert sorted(printed) == sorted(wanted) != []
