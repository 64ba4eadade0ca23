"""`record` and `verify`, as a user runs them."""

import shutil
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

from tests.regression.small import NAMES, SEEDS, SELF_TEST, TALL, WIDE, cfg, edit, golden, last_line
from tests.support import assert_same, libdarknet, yolotrt
from yolotrt import Detector, YoloTrtError
from yolotrt.regression import assert_matches, verify
from yolotrt.regression.golden import read_golden


@pytest.fixture
def copied(tmp_path):
    """A golden file of one's own to edit, with its cfg and pictures."""
    shutil.copytree(SELF_TEST, tmp_path / "copy")
    return tmp_path / "copy" / golden("pjreddie").name


def test_the_self_test_passes(runtime, tmp_path):
    result = yolotrt("verify", "--runtime", runtime, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("PASSED") == 2
    assert runtime in result.stderr.lower() or "ONNX Runtime" in result.stderr


def test_record_then_verify_elsewhere_with_no_options(small, fork, cli, tmp_path):
    project = tmp_path / "my project [1]"
    (project / "写真").mkdir(parents=True)
    for source in (WIDE, TALL):
        shutil.copy(source, project / "写真")
    model = shutil.copy(cfg(fork), project / "my.cfg")
    shutil.copy(small[fork].weights, project / "my.weights")
    options = ["--model", model, "--size", "128x96", "--conf", 0.2, "--iou", 0.3]
    output = project / "goldens" / "my.json"
    assert (
        cli("record", project / "写真", "--library", libdarknet(fork), "-o", output, *options)[0]
        == 0
    )
    assert '"path": "../写真/tall.png"' in output.read_text("utf-8")
    moved = project.rename(tmp_path / "moved") / "goldens" / "my.json"
    recorded = read_golden(moved)
    assert (recorded.darknet, recorded.model.size, recorded.iou) == (fork, (128, 96), 0.3)
    status, report, _ = cli("verify", moved, "--runtime", "cpu")
    assert status == 0, report
    assert f"{len(recorded.pictures[1].detections)} matched" in report


def test_the_committed_golden_is_what_darknet_gives_today(fork, cli, tmp_path):
    options = ["--model", cfg(fork), "--seed", SEEDS[fork], "--conf", 0.1]
    cli("record", WIDE, TALL, "--library", libdarknet(fork), "-o", "again.json", *options)
    again, committed = read_golden("again.json"), read_golden(golden(fork))
    assert again.model == committed.model
    for new, old in zip(again.pictures, committed.pictures, strict=True):
        np.testing.assert_allclose(new.detections.confidence, old.detections.confidence, atol=1e-5)


def test_a_one_channel_network(cli, tmp_path):
    (tmp_path / "grey.cfg").write_text(
        cfg("alexeyab").read_text().replace("channels=3", "channels=1")
    )
    options = ["--model", "grey.cfg", "--seed", 1, "-o", "grey.json", "--conf", 0.05]
    assert cli("record", WIDE, "--library", libdarknet("alexeyab"), *options)[0] == 0
    result = verify("grey.json", runtime="cpu")
    assert result.passed and result.pictures[0].match.matched > 5
    assert not result.pictures[0].notes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["wide.png", "-o", "wide.png"], "wide.png: is an input"),
        (["wide.png", "-o", "g.json", "--darknet", "alexeyab"], "is from pjreddie's Darknet"),
        (["wide.png", "sliver.png", "-o", "g.json"], "sliver.png: Darknet"),
        (["-o", "g.json"], "no pictures were given"),
    ],
)
def test_a_failed_recording_harms_nothing(arguments, message, cli, tmp_path):
    shutil.copy(WIDE, tmp_path)
    cv2.imwrite("sliver.png", np.zeros((12, 1000), np.uint8))
    shutil.copy(golden("pjreddie"), "g.json")
    options = ["--library", libdarknet("pjreddie"), "--model", cfg("pjreddie"), "--seed", 0]
    status, _, error = cli("record", *arguments, *options)
    assert (status, error.count("\n")) == (1, 1)
    assert message in error
    assert (tmp_path / "g.json").read_bytes() == golden("pjreddie").read_bytes()
    assert (tmp_path / "wide.png").read_bytes() == WIDE.read_bytes()


def test_differences_are_listed_and_go_into_junit_as_text(copied, cli):
    names = [NAMES[0], "犬 ]]> \x1b[31m", "\ud800"]

    def spoil(document):
        document["names"] = names
        rows = document["pictures"][0]["detections"]
        rows[0][2] -= 0.01
        del rows[1]
        rows += [[number, "", 0.7, 500, 500, 600, 600] for number in range(3)]

    edit(copied, spoil)
    status, report, _ = cli("verify", copied, "--runtime=cpu", "--junit", "results.xml")
    assert status == 1
    assert "3 missing, 1 extra, 1 drifted" in report
    assert "\x1b" not in report
    root = ElementTree.parse("results.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("3", "1")
    (failure,) = root.iter("failure")
    assert f"missing: {NAMES[0]} 0.7000 at (500.0, 500.0, 600.0, 600.0)" in failure.text
    assert "missing: 犬 ]]> \\x1b[31m" in failure.text


def test_a_score_on_the_threshold_is_listed_and_passes(copied):
    def raise_conf(document):
        (picture,) = document["pictures"] = document["pictures"][:1]
        del picture["detections"][4:]
        document["conf"] = picture["detections"][3][2] + 5e-5

    edit(copied, raise_conf)
    result = verify(copied, runtime="cpu")
    assert result.passed
    assert "3 matched, 1 borderline" in str(result)
    assert "straddles conf" in str(result)


def test_a_changed_or_absent_picture_fails_and_the_rest_are_checked(copied):
    cv2.imwrite(str(copied.with_name("wide.png")), cv2.imread(str(WIDE))[::-1])
    wide, tall = verify(copied, runtime="cpu").pictures
    assert "has changed" in wide.problem and tall.passed
    copied.with_name("wide.png").unlink()
    assert "--pictures" in verify(copied, runtime="cpu").pictures[0].problem
    assert verify(copied, runtime="cpu", pictures=SELF_TEST)


def test_an_edited_cfg_is_noted_and_judged_by_its_detections(copied):
    own = copied.with_suffix(".cfg")
    own.write_text("# a remark\n" + own.read_text())
    result = verify(copied, runtime="cpu")
    assert result.passed and "has been edited" in str(result)
    own.unlink()
    with pytest.raises(YoloTrtError, match="give it as --model"):
        verify(copied)


def test_another_darknet_fails_and_is_noted(small):
    result = verify(
        golden("pjreddie"), weights=small["pjreddie"].weights, darknet="alexeyab", runtime="cpu"
    )
    assert not result
    assert "recorded from pjreddie's Darknet, and run as alexeyab" in str(result)


def test_a_file_that_build_wrote(small, cli):
    model = small["pjreddie"]
    cli("build", "--model", model.cfg, "--weights", model.weights, "--runtime=cpu", "-o", "built")
    status, report, _ = cli("verify", golden("pjreddie"), "--model", "built")
    assert status == 0, report


def test_the_assertion_carries_the_report(small):
    with Detector(small["pjreddie"], runtime="cpu") as detect:
        assert_matches(golden("pjreddie"), detect)
        assert_matches(golden("pjreddie"), lambda path: detect(path, conf=0.01))
        with pytest.raises(AssertionError, match=r"FAIL .*wide\.png: \d+ matched, 1 missing"):
            assert_matches(golden("pjreddie"), lambda path: detect(path, conf=0.1)[1:])
        with pytest.raises(YoloTrtError, match="must return Detections"):
            assert_matches(golden("pjreddie"), lambda path: [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "yolov3-tiny"], "--model needs a golden file"),
        (["--detections", "r.jsonl"], "--detections needs a golden file"),
        (["copy/residual.json", "--pictures", "absent"], "absent: is not a folder"),
        (["copy/residual.json", "--detections=r", "--precision=fp16"], "precision cannot apply"),
        (["copy/residual.json", "--detections=r", "--url=u"], "detections cannot apply"),
        (["copy/residual.json", "--url=u", "--weights=w"], "weights cannot apply"),
        (["copy/residual.json", "--model=m.onnx", "--runtime=tensorrt"], "runtime cannot apply"),
        (["--junit", "copy/residual.json"], "exists, and is not a JUnit report"),
        (["absent.json"], "absent.json: cannot be read"),
        ([WIDE], "is not UTF-8 text"),
        (["--score-tolerance", "nan"], "tolerance must be"),
        (["copy/residual.json", "--junit", "copy/residual.json"], "is an input"),
    ],
)
def test_mistakes_get_one_line(arguments, message, copied, cli):
    status, report, error = cli("verify", *arguments)
    assert (status, report, error.count("\n")) == (1, "", 1)
    assert message in error


def test_junit_replaces_its_own_report_and_others_only_if_told(cli, tmp_path):
    report = tmp_path / "r.xml"
    report.write_text('<?xml version="1.0"?><testsuites name="pytest tests"/>')
    command = "verify", golden("pjreddie"), "--runtime=cpu", "--junit", report
    assert cli(*command)[0] == 1 and "pytest" in report.read_text()
    assert cli(*command, "--overwrite")[0] == 0
    assert cli(*command)[0] == 0


@pytest.fixture
def retrained(small, tmp_path):
    values = np.fromfile(small["pjreddie"].weights, np.float32)
    values[5:] *= 1 + np.random.default_rng(0).normal(0, 1e-4, len(values) - 5).astype(np.float32)
    values.tofile(tmp_path / "new.weights")
    return "verify", golden("pjreddie"), "--runtime=cpu", "--weights", tmp_path / "new.weights"


def test_retrained_weights_pass_only_if_told_and_within_the_tolerances(retrained, cli):
    wide = "--score-tolerance=0.05", "--box-tolerance=1"
    status, report, _ = cli(*retrained, *wide)
    assert status == 1
    assert "is not the weights file that was recorded" in last_line(report)
    assert "within" not in last_line(report)
    status, report, _ = cli(*retrained, *wide, "--retrained")
    assert status == 0 and "accepted as retrained" in report
    status, report, _ = cli(*retrained, "--retrained")
    assert status == 1 and "2 of 2 pictures differ" in last_line(report)


def test_an_export_of_retrained_weights_is_judged_by_its_detections(retrained, cli):
    assert cli("export", "--model", cfg("pjreddie"), *retrained[-2:], "-o", "new.onnx")[0] == 0
    command = "verify", golden("pjreddie"), "--model", "new.onnx", "--retrained"
    assert cli(*command)[0] == 1
    assert cli(*command, "--score-tolerance=0.05", "--box-tolerance=1")[0] == 0


def test_the_last_line_tells_of_a_failure_in_an_earlier_file(copied, cli):
    copied.with_name("wide.png").unlink()
    status, report, _ = cli("verify", copied, golden("alexeyab"), "--runtime=cpu")
    assert status == 1
    assert last_line(report).startswith("FAILED 1 of 2 golden files")
    assert last_line(report).endswith("1 of 2 pictures not there")


def test_a_pass_with_no_detections_says_that_it_compared_none(copied):
    def empty(document):
        document["conf"] = 1
        for picture in document["pictures"]:
            picture["detections"] = []

    edit(copied, empty)
    assert "not checked: scores and boxes" in last_line(verify(copied, runtime="cpu"))


def test_a_batch_size_reaches_the_pipeline(monkeypatch):
    monkeypatch.setattr(Detector, "__call__", None)
    assert verify(golden("pjreddie"), runtime="cpu", batch=2)


def test_a_snapshot_is_marked_wherever_it_is_reported(small, fork, cli):
    model = "--model", cfg(fork), "--seed", SEEDS[fork], "--conf=0.1", "--runtime=cpu"
    status, _, said = cli("record", WIDE, TALL, "--snapshot", "-o", "s.json", *model)
    assert status == 0 and "snapshot" in said
    for ours, darknets in zip(
        *(read_golden(p).pictures for p in ("s.json", golden(fork))), strict=True
    ):
        assert_same(darknets.detections, ours.detections)
    status, report, _ = cli("verify", "s.json", "--runtime=cpu", "--junit=r.xml")
    assert status == 0 and "snapshot" in last_line(report) and "on cpu, fp32" in report
    assert "snapshot" in ElementTree.parse("r.xml").find("testsuite").get("name")
    with pytest.raises(AssertionError, match="are not the snapshot's"):
        assert_matches("s.json", runtime="cpu", precision="fp16")
    assert cli("record", WIDE, "--snapshot", "-o", "s.json", *model)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--snapshot", "-o", "copy/residual.json"], "exists, and is not a snapshot"),
        (["--library=x.so", "-o", "copy/tall.png"], "exists, and is not a golden file"),
        (["--snapshot", "-o", "copy/wide.png", "--overwrite"], "is an input"),
        (["--snapshot", "-o", "g.json", "--own-decoder"], "--own-decoder is for --library"),
        (["--library=x.so", "-o", "g.json", "--precision=fp16"], "--precision is for --snapshot"),
    ],
)
def test_record_refuses_before_it_starts(arguments, message, copied, cli):
    status, _, error = cli("record", "copy/wide.png", *arguments)
    assert (status, error.count("\n")) == (1, 1)
    assert message in error
