"""--save and --save-labels: names, contents, and faults."""

import os
import resource
import signal
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.apps.media import detecting, files_in, frames_of, picture, put, scene, video, wait_until
from yolotrt.cli.outputs.video import video_writer
from yolotrt.vision.drawing import draw

LABELS = "0 0.2500 0.2500 0.4375 0.4375\n1 0.7500 0.7500 0.4375 0.4375\n"


def contents():
    return {name: Path(name).read_bytes() for name in files_in(".")}


def test_a_picture_is_saved_with_its_boxes(detect, detector):
    picture("in/a.png")
    for option, path in ([], "detections/a.png"), (["out"], "out/a.png"), (["b.bmp"], "b.bmp"):
        assert detect("in/a.png", "--save", *option).err.endswith(f"saved {path}\n")
        assert np.array_equal(cv2.imread(path), draw(scene(), detector(scene())))


def test_equal_names_do_not_collide(detect, detector):
    odd = os.fsdecode(b"caf\xe9 [1]")
    pictures = ["in/a/x.png", "in/b/x.png", f"in/b/{odd}/x.png", "in/b/x.ppm", "in/b/x.jpg"]
    for number, name in enumerate(pictures):
        picture(name, number)
    videos = [video("in/v.avi", 3, "MJPG"), video("in/v.mp4", 5), video(f"in/b/{odd}/v.mp4", 2)]
    assert detect(*pictures, *videos, "--save", "out").status == 0
    assert files_in("out") == [
        *("a/x.png", f"b/{odd}/v.mp4", f"b/{odd}/x.png", "b/x-2.jpg", "b/x.jpg", "b/x.png"),
        *("v-2.mp4", "v.mp4"),
    ]
    assert np.array_equal(cv2.imread("out/b/x.png"), draw(scene(1), detector(scene(1))))
    assert [len(frames_of(f"out/{name}")) for name in ("v.mp4", "v-2.mp4")] == [3, 5]


@pytest.mark.parametrize("name", ["out.mp4", "out.avi"])
def test_a_video_is_saved_frame_for_frame(detect, detector, name):
    frames = [np.roll(scene(n), 64 * (n % 3 == 0), axis=1) for n in range(50)]
    assert detect(video("v.mkv", codec="FFV1", frames=frames), "--save", name).status == 0
    assert cv2.VideoCapture(name).get(cv2.CAP_PROP_FPS) == 10
    for saved, frame in zip(frames_of(name), frames, strict=True):
        drawn = draw(frame, detector(frame))
        assert cv2.absdiff(saved, drawn).mean() < cv2.absdiff(saved, frame).mean()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in/a.png --save in", "in/a.png: is an input"),
        ("in/a.png --save in/a.png", "in/a.png: is an input"),
        ("in/a.png --save link", "link/a.png: is an input"),
        ("in/v.mp4 --save in", "in/v.mp4: is an input"),
        ("in --save in/sub", "in/sub/a.png: is an input"),
        ("in --save one.jpg", "cannot hold several"),
        ("in/v.mp4 --save one.jpg", "a video is saved as .mp4"),
        ("in/a.png --save one.mp4", "a picture is saved as .jpg"),
        ("in/a.png --save notes", "is not a folder"),
        ("in/a.png --save notes/x", "cannot be written"),
    ],
)
def test_what_would_lose_something_is_refused(detect, arguments, cause):
    picture("in/a.png"), picture("in/sub/a.png"), video("in/v.mp4"), put("notes", b"mine")
    os.symlink("in", "link")
    before = contents()
    run = detect(*arguments.split())
    assert (run.status, len(run.errors)) == (1, 1)
    assert cause in run.errors[0]
    assert contents() == before


def test_save_as_a_switch_before_the_sources_does_not_replace_the_first(detect):
    before = picture("a.png").read_bytes()
    with pytest.raises(SystemExit, match="2"):
        detect("--save", "a.png", picture("b.png", 1))
    assert Path("a.png").read_bytes() == before


def test_labels_go_beside_the_pictures_or_into_a_folder(detect):
    sources = picture("in/a.b.png"), picture("in/JPEGImages/c.png"), video("in/v.mp4", 2)
    assert detect(*sources, "--save-labels").status == 0
    assert detect(*sources, "--save-labels", "out").status == 0
    frames = ["v_000000.txt", "v_000001.txt"]
    assert [n for n in files_in("in") if n.endswith("txt")] == ["a.b.txt", "labels/c.txt", *frames]
    assert files_in("out") == ["JPEGImages/c.txt", "a.b.txt", *frames]
    assert {Path("out", name).read_text() for name in files_in("out")} == {LABELS}


def test_other_labels_are_replaced_only_when_asked(detect):
    picture("a.png"), picture("b.png"), put("a.txt", b"1 0.5 0.5 0.1 0.1\n")
    for _ in range(2):
        run = detect("*.png", "--save-labels")
        assert (run.status, run.err.count("holds other labels")) == (1, 1)
    assert [Path(n).read_text() for n in ("a.txt", "b.txt")] == ["1 0.5 0.5 0.1 0.1\n", LABELS]
    assert detect("*.png", "--save-labels", "--overwrite").status == 0
    assert Path("a.txt").read_text() == LABELS


def test_labels_replace_neither_each_other_nor_a_list(detect):
    picture("a.png"), picture("a.jpg"), put("a.txt", b"a.png\n")
    assert "is an input" in detect("a.txt", "--save-labels", "--overwrite").err
    assert "would share its labels" in detect("a.png", "a.jpg", "--save-labels", "out").err
    assert Path("a.txt").read_text() == "a.png\n"


@pytest.mark.parametrize("name", ["a.bmp", "v.mp4", "v.avi"])
def test_a_full_disk_is_one_line_and_harms_nothing(toy, name):
    source = picture(name) if name == "a.bmp" else video(name, 40)
    put(f"out/{name}", b"earlier")
    before = contents()

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    with detecting(toy, source, "--save", f"out/{name}", preexec_fn=little_room) as process:
        errors = process.communicate()[1].decode().splitlines()[1:]
    assert (process.returncode, len(errors)) == (1, 1)
    assert errors[0].startswith(f"yolotrt: out/{name}: cannot be written")
    assert contents() == before


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_the_earlier_outputs_and_no_half_file_in_sight(toy, detect, ending):
    video("v.mp4", 1500), put("out/v.mp4", b"earlier"), put("out/r.json", b"earlier")
    before = contents()
    # Nobody reads the results, so the run stalls part of the way through.
    with detecting(toy, "v.mp4", "--format=json", "--save", "out", "-out", "out/r.json") as process:
        wait_until(lambda: len(files_in("out")) == 4)
        process.send_signal(ending)
        assert len(process.communicate()[1].splitlines()) == 1
    after = contents()
    if ending == signal.SIGKILL:
        after = {name: data for name, data in after.items() if not name.startswith("out/.")}
    assert after == before
    assert detect("out").out == ""


def test_an_interrupted_video_is_not_released_in_the_middle_of_a_frame(monkeypatch):
    steps = []

    def slowly(*_):
        steps.append("writing")
        time.sleep(0.1)
        steps.append("written")

    monkeypatch.setattr(cv2.VideoWriter, "write", slowly)
    monkeypatch.setattr(cv2.VideoWriter, "release", lambda _: steps.append("released"))
    with pytest.raises(KeyboardInterrupt), video_writer("v.mp4", 25, (128, 96)) as write:
        threading.Thread(target=write, args=(scene(),)).start()
        wait_until(lambda: steps)
        raise KeyboardInterrupt
    assert steps == ["writing", "written", "released"]
