"""A user's file is never replaced by surprise."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.apps.media import detecting, encoded, files_in, picture, put, scene, video
from tests.apps.saved import contents
from yolotrt import YoloTrtError, files
from yolotrt.media import picture_writer, video_writer

FORMATS = ("text", "json", "ext_output", "darknet-json", "coco")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and /dev")


def refused(detect, *arguments):
    """The one error of a run that changed no file and did not load the model."""
    before = contents()
    run = detect(*arguments)
    assert (run.status, run.out, contents()) == (1, "", before)
    (line,) = run.err.splitlines()
    return line


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_replaces_its_own_output_and_no_other(detect, form):
    picture("1.png"), put("2.png", encoded(scene() * 0)), put("3.png", encoded(scene() * 0))
    video("v.mp4", 2), put("r", b"")
    for sources in ("2.png", "2.png 3.png", "1.png", "2.png 1.png v.mp4", "1.png 2.png"):
        assert detect(*sources.split(), "--format", form, "-o", "r").status == 0
    for other in set(FORMATS) - {form}:
        assert "r: exists, and is not" in refused(detect, "1.png", "--format", other, "-o", "r")


def test_json_lines_of_the_first_release_are_recognised(detect):
    put("r", b'{"source": "a.png", "frame": 0, "width": 8, "height": 6, "detections": []}\n')
    assert detect(picture("a.png"), "--format", "json", "-o", "r").status == 0


@pytest.mark.parametrize("form", FORMATS)
def test_what_only_looks_like_results_is_kept(detect, form):
    picture("a.png")
    for text in (
        *(b"# Notes\n", b"# a.png\nmy best picture\n", b"\n", b"[]", b"[\n1\n]", b"done: 50%\n"),
        *(b'{"source": "mine"}\n', b"dog: 56% (1, 2, 3, 4)\nwrong: it is a cat\n"),
    ):
        assert "--overwrite" in refused(detect, "a.png", "--format", form, "-o", put("r", text))


@pytest.mark.parametrize("suffix", picture_writer.SUFFIXES + video_writer.SUFFIXES)
def test_a_saved_file_is_known_by_its_mark(detect, suffix):
    make = video if suffix in video_writer.SUFFIXES else picture
    source, path = make(f"a{suffix}"), make(f"b{suffix}")
    assert f"{path}: exists, and is not a" in refused(detect, source, "--save", path)
    assert detect(source, "--save", path, "--overwrite").status == 0
    assert detect(source, "--save", path).status == 0


@posix
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o in/a.png in/sub/a.png", "in/a.png: exists, and is not"),
        ("in/a.png -out notes", "notes: exists, and is not"),
        ("in/a.png --save in/sub", "in/sub/a.png: exists, and is not a picture"),
        ("in/v.mp4 --save-frames", "in/v_000003.jpg: exists, and is not a picture"),
        ("in/a.png -o locked", "locked: is read-only"),
        ("in/a.png --save in --overwrite", "in/a.png: is an input"),
        ("in/a.png --save in/a.png --overwrite", "in/a.png: is an input"),
        ("in/a.png --save link --overwrite", "link/a.png: is an input"),
        ("in/a.png -o hard --overwrite", "hard: is an input"),
        ("in/v.mp4 --save in --overwrite", "in/v.mp4: is an input"),
        ("in --save in/sub --overwrite", "in/sub/a.png: is an input"),
        ("list.txt -o list.txt --overwrite", "list.txt: is an input"),
        ("in/a.png --names obj.data -o obj.names --overwrite", "obj.names: is an input"),
        ("in/a.png -o r -out ./r --overwrite", "is wanted by two outputs"),
        ("in/a.png -o in/r -out link/r", "is wanted by two outputs"),
        ("in/a.png -o out --save out", "is wanted by two outputs"),
        ("in/a.png -o b.png --save b.png", "is wanted by two outputs"),
        ("in/a.png -o out/a.png --save out", "is wanted by two outputs"),
        ("in/a.png -o in", "in: is a folder"),
        ("in/a.png -o notes/r", "notes is not a folder"),
        ("in --save one.jpg", "cannot hold several"),
        ("in/v.mp4 --save one.jpg", "a video is saved as .mp4"),
        ("in/a.png --save one.mp4", "a picture is saved as .jpg"),
        ("in/a.png --save notes", "notes is not a folder"),
        ("in/a.png --save-labels notes/x", "notes is not a folder"),
    ],
)
def test_what_would_lose_something_is_refused_before_work_starts(detect, arguments, cause):
    picture("in/a.png"), picture("in/sub/a.png"), video("in/v.mp4", 2), picture("in/v_000003.jpg")
    put("notes", b"mine"), put("list.txt", b"in/a.png\n"), put("locked", b"").chmod(0o444)
    put("obj.names", b"a\nb\n"), put("obj.data", b"names = obj.names\n")
    os.symlink("in", "link"), os.link("in/a.png", "hard")
    assert cause in refused(detect, *arguments.split())


@pytest.mark.parametrize("suffix", [".cfg", ".weights", ".names", ".json"])
def test_the_models_files_are_inputs(suffix, detect, toy):
    shutil.copytree(toy.parent, "model")
    put("model/toy.json", b"{}")
    path = Path("model/toy").with_suffix(suffix)
    int8 = ["--precision=int8", "--calibration", path] if suffix == ".json" else []
    options = ("--model=model/toy.cfg", *int8, "-o", path, "--overwrite")
    assert "is an input" in refused(detect, picture("a.png"), *options)


def test_a_built_in_models_weights_are_an_input(detect, monkeypatch):
    monkeypatch.setenv("YOLOTRT_WEIGHTS", "kept")
    options = ("--model", "yolov3-tiny", "-o", put("kept/yolov3-tiny.weights", b"downloaded"))
    assert "is an input" in refused(detect, picture("a.png"), *options, "--overwrite")


def test_a_run_with_no_results_keeps_the_earlier_ones(detect):
    assert detect(picture("a.png"), "-o", "out/r.txt").out == ""
    before = Path("out/r.txt").read_bytes()
    assert detect(put("bad.jpg", b"junk"), "-o", "out/r.txt").status == 1
    assert (files_in("out"), Path("out/r.txt").read_bytes()) == (["r.txt"], before)


@posix
def test_standard_output_under_another_name_is_appended_to(toy):
    os.symlink("/dev/stdout", "link")
    outputs = ("-o", "/dev/stdout", "-out", "link")
    put("log", b"earlier\n"), picture("a.png")
    with open("log", "ab") as log, detecting(toy, "a.png", *outputs, stdout=log) as process:
        assert process.wait() == 0
    text = Path("log").read_text()
    assert (text[:8], text.count("red: 98%"), text.count("frame_id")) == ("earlier\n", 1, 1)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_file_is_blamed_for_its_own_errors_alone():
    with pytest.raises(PermissionError), files.writing("r") as file:
        file.write(b"half")
        raise PermissionError
    full = pytest.raises(YoloTrtError, match="/dev/full: cannot be written: No space")
    with full, files.writing("r"), files.writing("/dev/full") as file:
        file.write(b"text")
    assert files_in(".") == []
