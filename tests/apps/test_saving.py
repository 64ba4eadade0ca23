"""--save, --save-labels and --save-frames: names, contents, timing, and faults."""

import os
import signal
import sys
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from tests.apps.media import detecting, files_in, frames_of, picture, put, scene, video, wait_until
from tests.apps.saved import contents, little_room, times_of
from yolotrt.media import picture_writer, video_writer
from yolotrt.media.video_writer import writing_video
from yolotrt.vision.drawing import draw

LABELS = "0 0.2500 0.2500 0.4375 0.4375\n1 0.7500 0.7500 0.4375 0.4375\n"


def test_a_picture_is_saved_with_its_boxes(detect, detector):
    picture("in/a.png")
    for option, path in ([], "detections/a.png"), (["out"], "out/a.png"), (["b.bmp"], "b.bmp"):
        assert detect("in/a.png", "--save", *option).err.endswith(f"saved {path}\n")
        assert np.array_equal(cv2.imread(path), draw(scene(), detector(scene())))


@pytest.mark.parametrize("suffix", picture_writer.SUFFIXES)
def test_a_marked_picture_is_as_faithful_as_one_that_opencv_saves(suffix):
    pixels = np.random.default_rng(0).integers(0, 256, (31, 45, 3), np.uint8)
    picture_writer.save_picture(f"a{suffix}", pixels)
    cv2.imwrite(f"b{suffix}", pixels)
    ours, opencvs = (cv2.absdiff(cv2.imread(name + suffix), pixels).mean() for name in "ab")
    assert ours <= 1.01 * opencvs  # both are 0, except in JPEG


def test_equal_names_do_not_collide(detect, detector):
    odd = os.fsdecode(b"caf\xe9 [1]") if sys.platform == "linux" else "caf [1]"
    pictures = ["in/a/x.png", "in/b/x.png", f"in/b/{odd}/x.png", "in/b/x.ppm", "in/b/x.jpg"]
    for number, name in enumerate(pictures):
        picture(name, number)
    videos = [video("in/v.avi", 3, "MJPG"), video("in/v.mp4", 5), video(f"in/b/{odd}/v.mp4", 2)]
    for _ in range(2):
        assert detect(*pictures, *videos, videos[-1], "--save", "out").status == 0
        assert [Path(name).as_posix() for name in files_in("out")] == [
            *("a/x.png", f"b/{odd}/v-2.mp4", f"b/{odd}/v.mp4", f"b/{odd}/x.png"),
            *("b/x-2.jpg", "b/x.jpg", "b/x.png", "v-2.mp4", "v.mp4"),
        ]
    assert np.array_equal(cv2.imread("out/b/x.png"), draw(scene(1), detector(scene(1))))
    assert [len(frames_of(f"out/{name}")) for name in ("v.mp4", "v-2.mp4")] == [3, 5]


@pytest.mark.parametrize("suffix", video_writer.SUFFIXES)
def test_a_video_is_saved_frame_for_frame_as_h264(detect, detector, suffix):
    frames = [np.roll(scene(n), 64 * (n % 3 == 0), axis=1) for n in range(20)]
    name = f"out{suffix}"
    assert detect(video("v.mkv", codec="FFV1", frames=frames), "--save", name).status == 0
    with av.open(name) as saved:
        codec = saved.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, saved.duration) == ("h264", "yuv420p", 2_000_000)
    assert cv2.VideoCapture(name).get(cv2.CAP_PROP_FPS) == 10
    for saved, frame in zip(frames_of(name), frames, strict=True):
        drawn = draw(frame, detector(frame))
        assert cv2.absdiff(saved, drawn).mean() < cv2.absdiff(saved, frame).mean()


def test_a_saved_video_keeps_uneven_timing(detect):
    times = [0, 0.04, 0.08, 1.5, 1.6, 4.0, 4.04]
    with av.open("v.mkv", "w") as source:
        stream = source.add_stream("ffv1", 25, width=128, height=96)
        for time in times:
            frame = av.VideoFrame.from_ndarray(scene(), "bgr24")
            frame.pts = round(25 * time) + 50
            source.mux(stream.encode(frame))
        source.mux(stream.encode())
    assert detect("v.mkv", "--save", "out.mp4").status == 0
    assert times_of("out.mp4") == pytest.approx(times, abs=0.021)


def test_times_that_are_missing_or_go_back_follow_at_the_usual_rate():
    with writing_video("v.mp4", 10) as add:
        for time in (7.0, 7.5, None, None, 0.0, 0.3, 0.3):
            add(scene(), time)
    assert times_of("v.mp4") == pytest.approx([0, 0.5, 0.6, 0.7, 0.8, 1.1, 1.2])


def test_an_odd_size_is_padded_and_another_size_is_fitted_between_bars():
    orange = np.array([20, 120, 220], np.uint8)
    with writing_video("v.mp4", 10) as add:
        add(np.tile(orange, (63, 127, 1)), 0)
        add(np.tile(orange, (200, 200, 1)), 0.1)
    first, second = (frame.astype(int) for frame in frames_of("v.mp4"))
    assert first.shape == second.shape == (64, 128, 3)
    assert max(abs(first - orange).max(), abs(second[:, 40:88] - orange).max()) < 8
    assert max(second[:, :24].max(), second[:, -24:].max()) < 8


def test_a_frame_that_comes_after_the_end_does_no_harm():
    with writing_video("v.mp4", 10) as add:
        add(scene(), 0)
    add(scene(), 1)
    assert times_of("v.mp4") == [0]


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


def test_a_videos_clean_frames_go_beside_its_labels(detect):
    frames = [scene(0), scene(9)]
    sources = video("in/v.mkv", codec="FFV1", frames=frames), picture("in/a.png")
    for _ in range(2):
        assert detect(*sources, "--save-labels", "out", "--save-frames").status == 0
    stems = ["v_000000", "v_000001"]
    assert files_in("out") == ["a.txt", *(s + suffix for s in stems for suffix in (".jpg", ".txt"))]
    for stem, frame in zip(stems, frames, strict=True):
        assert cv2.absdiff(cv2.imread(f"out/{stem}.jpg"), frame).mean() < 1
        assert Path(f"out/{stem}.txt").read_text() == LABELS


@pytest.mark.parametrize("others", ["1 0.5 0.5 0.1 0.1\n", ""])
def test_other_labels_are_replaced_only_when_asked(detect, others):
    picture("a.png"), picture("b.png"), put("a.txt", others.encode())
    for _ in range(2):
        run = detect("*.png", "--save-labels")
        assert (run.status, run.err.count("holds other labels")) == (1, 1)
    assert [Path(n).read_text() for n in ("a.txt", "b.txt")] == [others, LABELS]
    assert detect("*.png", "--save-labels", "--overwrite").status == 0
    assert Path("a.txt").read_text() == LABELS


def test_labels_replace_neither_each_other_nor_a_list(detect):
    picture("a.png"), picture("a.jpg"), put("a.txt", b"a.png\n")
    assert "is an input" in detect("a.txt", "--save-labels", "--overwrite").err
    assert "would share its labels" in detect("a.png", "a.jpg", "--save-labels", "out").err
    assert Path("a.txt").read_text() == "a.png\n"


@pytest.mark.parametrize("name", ["a.bmp", "v.mp4"])
def test_a_full_disk_is_one_line_and_harms_no_other_file(detect, name):
    source = picture(name) if name == "a.bmp" else video(name, 40)
    put(f"out/{name}", b"earlier")
    before = contents()
    with little_room(2500):
        run = detect(source, "--save", f"out/{name}", "--overwrite", "-o", "r.txt", "--classes=red")
    assert run.status == 1
    assert run.err.splitlines()[1:] == [f"yolotrt: out/{name}: cannot be written: File too large"]
    after = contents()
    assert after.pop("r.txt").count(b"red: ") == (1 if name == "a.bmp" else 40)
    assert after == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_leaves_the_earlier_outputs_and_no_half_file_in_sight(toy, detect, ending):
    video("v.mp4", 1500), put("out/v.mp4", b"earlier"), put("out/r.json", b"earlier")
    before = contents()
    # Nobody reads the results, so the run stalls part of the way through.
    outputs = ("--format=json", "--save", "out", "-out", "out/r.json", "--overwrite")
    with detecting(toy, "v.mp4", *outputs) as process:
        wait_until(lambda: len(files_in("out")) == 4)
        process.send_signal(getattr(signal, ending))
        assert len(process.communicate()[1].splitlines()) == 1
    after = contents()
    if ending == "SIGKILL":
        after = {name: data for name, data in after.items() if not name.startswith("out/.")}
    assert after == before
    assert detect("out").out == ""
