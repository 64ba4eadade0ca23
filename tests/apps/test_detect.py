"""The detect command: what it prints, and how it ends."""

import io
import json
import logging
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.apps.media import (
    detecting,
    encoded,
    files_in,
    picture,
    put,
    python,
    records,
    scene,
    video,
)
from tests.apps.saved import contents
from tests.support import DOG, debian, yolotrt
from yolotrt.cli.main import main
from yolotrt.errors import Faults

SCENE = "red: 98% (4, 3, 60, 45)\nblue: 92% (68, 51, 124, 93)\n"


def test_the_published_result_for_the_dog(tiny_weights):
    model = ("--model", debian("yolov3-tiny.cfg"), "--names", debian("coco.names"))
    weights = tiny_weights / "yolov3-tiny.weights"
    run = yolotrt("detect", DOG, *model, "--weights", weights, "--runtime", "cpu")
    scores = [line.split(" (")[0] for line in run.stdout.splitlines()]
    assert scores == ["car: 62%", "bicycle: 59%", "dog: 56%", "truck: 55%", "car: 52%"]
    assert (run.returncode, len(run.stderr.splitlines())) == (0, 1)


def test_text_has_headings_unless_one_picture_was_named(detect):
    assert detect(picture("in/a.png")).out == SCENE
    assert detect("in").out == f"# in/a.png\n{SCENE}"
    lines = detect("in/a.png", video("v.mp4", 2)).out.splitlines()
    assert lines[::3] == ["# in/a.png", "# v.mp4, frame 0", "# v.mp4, frame 1"]


def test_json_is_a_line_a_picture_at_full_precision(detect, detector):
    run = detect(picture("a.png"), put("black.png", encoded(scene() * 0)), "--format", "json")
    size = {"frame": 0, "time": None, "received": None, "width": 128, "height": 96}
    assert records(run.out) == [
        {"source": "a.png", **size, "detections": detector("a.png").to_dicts()},
        {"source": "black.png", **size, "detections": []},
    ]


@pytest.mark.parametrize(
    ("classes", "kept"),
    [
        (["blue"], ["blue"]),
        (["0"], ["red"]),
        (["1, red"], ["red", "blue"]),
        ("01", ["red", "blue"]),
    ],
)
def test_classes_by_name_or_number(detect, classes, kept):
    run = detect(*(f"--classes={text}" for text in classes), picture("a.png"))
    assert [line.split(":")[0] for line in run.out.splitlines()] == kept


@pytest.mark.parametrize("option", ["--classes=green", "--classes=2", "--conf=50"])
def test_a_bad_option_gets_one_line(detect, option):
    run = detect(picture("a.png"), option)
    assert (run.status, run.out, len(run.errors)) == (1, "", 1)
    assert option.split("=")[1] in run.errors[0]


def test_a_data_file_gives_the_names(detect):
    put("obj.names", "красный\n青\n".encode())
    run = detect(picture("a.png"), "--names", put("obj.data", b"classes = 2\nnames = obj.names\n"))
    assert run.out == SCENE.replace("red", "красный").replace("blue", "青")


def test_odd_names_and_paths_stay_text(detect):
    name, path = '"犬" <b>&\\\x1b[2J', os.fsdecode(b'a\n"b" \\ caf\xe9\x1b[2J.png')
    options = (picture(path), picture("b.png"), "--names", put("n", f"{name}\nx\n".encode()))
    first = records(detect(*options, "--format", "json").out)[0]
    assert (first["source"], first["detections"][0]["class_name"]) == (path, name)
    first = json.loads(detect(*options, "--format", "darknet-json").out)[0]
    assert (first["filename"], first["objects"][0]["name"]) == (path, name)
    for form in ("text", "ext_output"):
        text = detect(*options, "--format", form).out
        assert (text.count("\n"), text.count("\x1b"), text.count("犬")) == (6, 0, 2)


def test_bad_files_in_a_folder_get_a_line_each_and_the_rest_is_processed(detect):
    for name in ("a.jpg", "z.png"):
        picture(f"in/{name}")
    bad = {"b.jpg": encoded(scene(), ".jpg")[:-50], "c.bmp": encoded(scene(), ".bmp")[:-50]}
    for name, data in (bad | {"d\n.png": b"", "e.mp4": b"<html>"}).items():
        put(f"in/{name}", data)
    run = detect("in", "--format", "json")
    assert [record["source"] for record in records(run.out)] == ["in/a.jpg", "in/z.png"]
    assert run.status == 1
    assert run.err.splitlines()[1:] == run.errors
    assert [error.split(": ")[1] for error in run.errors] == [
        *("in/b.jpg", "in/c.bmp", "in/d\\n.png", "in/e.mp4"),
        "4 failed, as told above; the rest was processed",
    ]


def test_a_mistyped_source_is_told_before_the_model_is_loaded(detect):
    run = detect("dgo.jpg", "--model", "missing.cfg")
    assert run.err == "yolotrt: dgo.jpg: there is no such file or folder; check the path\n"
    assert run.status == 1


def test_max_frames(detect):
    run = detect(video("v.mp4", 200), "--max-frames", 3, "--format", "darknet-json")
    assert (run.status, [entry["frame_id"] for entry in json.loads(run.out)]) == (0, [1, 2, 3])


@pytest.fixture
def stdin():
    """Make a file this process's standard input."""
    kept = os.dup(0)

    def feed(data):
        with open(put("fed", data), "rb") as file:
            os.dup2(file.fileno(), 0)

    yield feed
    os.dup2(kept, 0)
    os.close(kept)


def test_standard_input_may_hold_a_picture_a_list_or_a_video(detect, stdin):
    stdin(encoded(scene()))
    assert detect("-", "--save", "out").out == f"# -\n{SCENE}"
    stdin(f"\ufeff{picture('in/a b.png')}\r\n\r\nin/a b.png".encode())
    assert detect("-", "--save", "out").out == f"# in/a b.png\n{SCENE}" * 2
    stdin(video("v.mkv", 30, "FFV1").read_bytes())
    piped, named = (detect(source, "--save", "out").out for source in ("-", "v.mkv"))
    assert piped == named.replace("v.mkv", "-")
    assert files_in("out") == ["in/a b-2.png", "in/a b.png", "stdin.jpg", "stdin.mp4", "v.mp4"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "standard input: is empty"),
        (encoded(scene(), ".jpg")[:-50], "-: is cut short"),
        (bytes(range(256)), "standard input: is not a picture or video"),
        ("a.png\n".encode("utf-16"), "is not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_standard_input(detect, stdin, data, cause):
    stdin(data)
    run = detect("-")
    assert (run.status, run.out, len(run.errors)) == (1, "", 1)
    assert cause in run.errors[0]


def test_piped_paths_replace_earlier_outputs_unless_these_turn_out_to_be_inputs(detect, stdin):
    picture("a.png")
    for _ in range(2):
        stdin(b"a.png\n")
        assert (detect("-", "--save", "out").status, files_in("out")) == (0, ["a.png"])
    before = Path("out/a.png").read_bytes()
    stdin(f"{picture('a.png', 5)}\nout/a.png\n".encode())
    assert detect("-", "--save", "out").status == 0
    assert files_in("out") == ["a-2.png", "a.png", os.path.join("out", "a.png")]
    assert Path("out/a.png").read_bytes() == before


def test_an_output_that_a_pipe_names_as_an_input_is_abandoned(detect, stdin):
    stdin(f"{picture('a.png')}\n{picture('b.png')}\n".encode())
    before = contents()
    run = detect("-", "-o", "b.png", "--overwrite")
    assert (run.status, "b.png: is an input" in run.err, contents()) == (1, True, before)


def test_each_typed_path_is_answered_before_the_next_and_ctrl_c_ends_the_wait(toy):
    with detecting(toy, "-", "--format", "json") as process:
        for name in ("a.png", "b.png"):
            process.stdin.write(f"{picture(name)}\n".encode())
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["source"] == name
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert len(process.stderr.readlines()) == 1


def test_the_last_results_do_not_wait_for_the_detector_to_close(toy, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    script = (
        "import os, yolotrt, yolotrt.cli.main;"
        "yolotrt.Detector.close = lambda _: os._exit(7); yolotrt.cli.main.main()"
    )
    options = ("--model", toy, "--runtime", "cpu", "--format", "json")
    with python("-c", script, "detect", video("v.mp4", 9), *options) as process:
        assert (len(process.stdout.readlines()), process.wait()) == (9, 7)


def test_a_closed_pipe_ends_quietly(toy):
    video("v.mp4", 100)
    with detecting(toy, *["v.mp4"] * 500, "--format", "json", "-out", "r.json") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait() == 141
        assert len(process.stderr.readlines()) == 1
    assert files_in(".") == ["v.mp4"]


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_a_trimmed_video_states_more_frames_than_it_shows_and_is_sound(detect):
    video("v.mp4", 40)
    assert not os.system("ffmpeg -v quiet -ss 0.55 -i v.mp4 -c copy cut.mp4")
    run = detect("cut.mp4", "--format", "json")
    assert (run.status, len(records(run.out))) == (0, 34)


def test_json_gives_the_time_of_a_videos_frames(detect):
    results = records(detect(video("v.mp4", 3), "--format", "json").out)
    assert [(r["time"], r["received"]) for r in results] == [(0, None), (0.1, None), (0.2, None)]


def test_a_data_file_as_a_source_gives_its_valid_list_and_its_names(detect):
    picture("data/obj/a.png"), put("data/valid.txt", b"data/obj/a.png\n")
    put("data/obj.names", b"hot\ncold\n"), put("other.names", b"x\ny\n")
    data = put("data/obj.data", b"train = gone.txt\nvalid = data/valid.txt\nnames = data/obj.names")
    assert detect(data).out.startswith("# data/obj/a.png\nhot: 98%")
    assert detect(data, "--names", "other.names").out.startswith("# data/obj/a.png\nx: 98%")
    assert "is an input" in detect(data, "-o", "data/valid.txt", "--overwrite").err


@pytest.mark.parametrize("option", ["-out_filename", "-ext", "-save", "--form", "--over", "-or"])
def test_an_option_is_known_only_by_its_whole_name(detect, capfdbinary, option):
    with pytest.raises(SystemExit, match="2"):
        detect(picture("a.png"), option, "json")
    assert f"unrecognized arguments: {option}" in capfdbinary.readouterr().err.decode()
    assert files_in(".") == ["a.png"]


def test_every_commands_errors_and_log_lines_are_printable(monkeypatch, capfd):
    def run(_):
        logging.getLogger("yolotrt").warning("%s", "a\x1b[2J")
        raise Faults(["b\n\x9b", "c"])

    monkeypatch.setattr("yolotrt.cli.cache.run", run)
    assert main(["cache"]) == 1
    assert capfd.readouterr().err == "a\\x1b[2J\nyolotrt: b\\n\\x9b\nyolotrt: c\n"


def test_what_the_terminal_cannot_encode_is_spelt_out(monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(printed := io.BytesIO(), "ascii"))
    monkeypatch.setattr("yolotrt.cli.cache.run", lambda _: print("犬", end="") or 0)
    assert (main(["cache"]), printed.getvalue()) == (0, b"\\u72ac")


@pytest.mark.skipif(sys.platform == "win32", reason="needs preexec_fn")
@pytest.mark.parametrize(("options", "status"), [([], 1), (["-o", "r.txt"], 0)])
def test_a_closed_standard_output_matters_only_if_the_results_go_there(toy, options, status):
    with detecting(toy, picture("a.png"), *options, preexec_fn=lambda: os.close(1)) as process:
        (line,) = process.stderr.readlines()
        assert process.wait() == status
    assert b"standard output is closed" in line if status else Path("r.txt").read_text() == SCENE


def test_weights_without_a_model_are_told_of_the_default(toy, capfd):
    assert main(["detect", str(picture("a.png")), "--weights", str(toy.with_suffix(".weights"))])
    assert "defaulted to yolov3" in capfd.readouterr().err
