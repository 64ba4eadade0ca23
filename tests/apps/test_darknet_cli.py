"""`yolotrt detector`, against what AlexeyAB's Darknet printed and wrote: see darknet_cli.py."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from tests.apps.darknet_cli import CASES, RECORDED, arguments, outcome, write_project
from tests.support import ROOT
from yolotrt.cli.main import main

NUMBER = re.compile(r" *-?\d+(\.\d+)?")


@pytest.fixture
def run(capfd):
    """Run `detector` in this process, with a file as its standard input."""

    def detector(*words, stdin=os.devnull):
        own = os.dup(0)
        with open(stdin or os.devnull) as file:
            os.dup2(file.fileno(), 0)
        try:
            status = main(["detector", *map(str, words), "--runtime=cpu"])
        except SystemExit as refusal:
            status = refusal.code
        finally:
            os.dup2(own, 0)
            os.close(own)
        return SimpleNamespace(status=status, **capfd.readouterr()._asdict())

    return detector


@pytest.fixture
def model(toy):
    """The toy network as a project, with one picture of each of its colours."""
    Path("obj.data").write_text(f"names = {toy.with_suffix('.names')}\nvalid = valid.txt\n")
    Path("valid.txt").write_text("red.png\nblue.png\n")
    for name, colour in (("red", (0, 0, 255)), ("blue", (255, 0, 0))):
        pixels = np.zeros((64, 64, 3), np.uint8)
        pixels[:24, :24] = colour
        cv2.imwrite(f"{name}.png", pixels)
    return "obj.data", toy, toy.with_suffix(".weights")


def assert_alike(ours, theirs):
    """The same text, but for rounding in the last digit and the parity tolerances in six."""

    def layout(text):
        return NUMBER.sub(lambda found: f"<{len(found[1] or '')}>", text)

    assert layout(ours) == layout(theirs)
    for one, other in zip(NUMBER.finditer(ours), NUMBER.finditer(theirs), strict=True):
        decimals, value = len(one[1] or ".") - 1, abs(float(other[0]))
        allowed = {0: 0, 6: 1e-4 if value < 1 else 0.05}.get(decimals, 1.01 * 10**-decimals)
        assert abs(float(one[0]) - float(other[0])) <= allowed, ours[one.start() - 60 : one.end()]
        assert len(one[0]) == len(other[0])


def replay(case, run):
    words, stdin = arguments(case, write_project(Path()))
    before = set(Path().rglob("*.*"))
    done = run(*words, stdin=stdin)
    assert done.status == 0, done.err
    return outcome(done.out, Path(), before), json.loads(RECORDED.read_text())[case]


@pytest.mark.parametrize("case", [case for case in CASES if case != "demo"])
def test_lines_and_files_are_darknets(case, run):
    ours, theirs = replay(case, run)
    assert_alike(ours["printed"], theirs["printed"])
    assert list(ours["files"]) == list(theirs["files"])
    for name, text in theirs["files"].items():
        assert_alike(ours["files"][name], text)


def test_demo_gives_darknets_lines_for_every_frame(run):
    """Darknet passes over a video's first frames, so only its last one is compared."""
    sides = replay("demo", run)
    ours, theirs = (side["printed"].split("Objects:") for side in sides)
    assert (len(ours), ours[0]) == (1 + 5, theirs[0])
    assert_alike(ours[-1], theirs[-1])
    ours, theirs = (side["files"]["out.json"].rpartition('"frame_id":')[2] for side in sides)
    assert_alike(ours[1:], theirs[1:])


def test_eval_counts_as_detector_map_does(capfd):
    pytest.importorskip("faster_coco_eval")
    cfg, weights = write_project(Path())
    options = [f"--model={cfg}", f"--weights={weights}", "--runtime=cpu", "--format=json"]
    assert main(["eval", "obj.data", *options]) == 0
    result = json.loads(capfd.readouterr().out)
    printed = json.loads(RECORDED.read_text())["map"]["printed"]
    for line in (
        "precision = {precision:.2f}, recall = {recall:.2f}, F1-score = {f1:.2f}",
        "{thresh}, TP = {tp}, FP = {fp}, FN = {fn}",
    ):
        assert line.format(**result["counts"]) in printed
    for one in result["classes"]:
        counts = "TP = {tp}, FP = {fp}".format(**one["counts"])
        assert re.search(rf"name = {one['name']}, .*{counts}\)", printed)

    assert result["best"]["f1"] > result["counts"]["f1"]
    assert main(["eval", "obj.data", *options, f"--thresh={result['best']['thresh']}"]) == 0
    assert json.loads(capfd.readouterr().out)["counts"] == result["best"]


def test_a_program_can_wait_for_each_answer(model):
    command = [sys.executable, "-m", "yolotrt", "detector", "test", *model, "-dont_show", "-nogpu"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=environment, **pipes) as process:

        def ask(line):
            process.stdin.write(line)
            process.stdin.flush()
            answer = b""
            while not answer.endswith(b"Enter Image Path: "):
                answer += (letter := process.stdout.read(1))
                assert letter
            return answer

        ask(b"")
        for name, channel in ((b"red", 2), (b"blue", 0)):
            assert name + b": " in ask(name + b".png\n")
            assert cv2.imread("predictions.jpg")[20, 20].argmax() == channel
            assert b"Predicted" not in ask(b"missing.png\n")
        assert b"missing.png" in process.communicate()[1]
    assert process.returncode == 1


def test_only_darknets_fixed_names_are_replaced_unasked(model, run):
    for name in ("predictions.jpg", "results/comp4_det_test_red.txt", "mine.json", "red.txt"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("mine")
    for flags in (["-out", "mine.json"], ["-out", "valid.txt", "--overwrite"], ["-save_labels"]):
        assert run("test", *model, "red.png", "-dont_show", *flags).status == 1
    assert Path("mine.json").read_text() == Path("red.txt").read_text() == "mine"
    assert Path("valid.txt").read_text() == "red.png\nblue.png\n"

    assert run("test", *model, "red.png", "-dont_show").status == run("valid", *model).status == 0
    assert Path("results/comp4_det_test_red.txt").read_text().startswith("red 0.9")
    drawn = Path("predictions.jpg").read_bytes()
    assert "is an input" in run("test", *model, "predictions.jpg", "-dont_show").err
    assert Path("predictions.jpg").read_bytes() == drawn


def test_demo_saves_a_video_and_frames(model, run):
    with av.open("in.avi", "w") as container:
        stream = container.add_stream("mjpeg", 25, width=64, height=64, pix_fmt="yuvj420p")
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(cv2.imread("red.png"), "bgr24")))
    for _ in range(2):
        done = run("demo", *model, "in.avi", "-out_filename", "res.avi", "-prefix", "f")
        assert (done.status, done.out.count("red: ")) == (0, 3), done.err
    with av.open("res.avi") as container:
        assert len(list(container.decode())) == 3
    assert sorted(map(str, Path().glob("f_*"))) == [f"f_0000000{n}.jpg" for n in (1, 2, 3)]
    assert run("demo", *model, "in.avi", "-dont_show", "-out_filename", "in.avi").status == 1


@pytest.mark.parametrize(
    ("words", "status", "told"),
    [
        ("demo -mjpeg_port 8090", 2, "-mjpeg_port is not supported"),
        ("test red.png -clear", 2, "-clear is not supported"),
        ("test red.png -ext", 2, "unrecognized arguments: -ext"),
        ("test red.png -dont_show -thresh 25", 1, "-thresh is 25"),
        ("test red.png -dont_show -i 3", 0, "runtime cpu"),
        ("test red.png -dont_show --darknet pjreddie", 0, "darknet pjreddie"),
        ("valid -thresh 0.5", 0, "-thresh has no effect on `detector valid`"),
        ("map", 1, "have no labels"),
        ("map -points 1", 1, "-points is 1"),
        ("map red.png", 1, "takes its pictures from the valid list"),
    ],
)
def test_no_flag_is_passed_over_unseen(model, run, words, status, told):
    mode, *flags = words.split()
    done = run(mode, *model, *flags)
    assert (done.status, told in done.err) == (status, True), done.err


@pytest.mark.parametrize("flags", [["-i", "0"], ["-nogpu"]])
def test_the_choice_of_gpu_may_come_before_the_command(model, flags, capfd):
    words = ["detector", "test", *map(str, model), "red.png", "-dont_show", "--runtime=cpu"]
    assert main([*flags, *words]) == 0
    assert "red: " in capfd.readouterr().out
