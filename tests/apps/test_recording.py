"""A live source's outputs, which are written in place because they cannot be made again."""

import json
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from tests.apps.media import Camera, detecting, files_in, put, records, scene, wait_until
from tests.apps.saved import little_room, times_of
from yolotrt import YoloTrtError
from yolotrt.cli.outputs import saving
from yolotrt.cli.outputs.destination import Destination
from yolotrt.cli.outputs.naming import Names
from yolotrt.media import Frame
from yolotrt.media.source import reraise
from yolotrt.media.video_writer import VIDEO, writing_video
from yolotrt.overwrite import Claims

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and file limits")


def results_so_far(path):
    text = Path(path).read_text() if Path(path).exists() else ""
    return records(text[: text.rfind("\n") + 1])


@posix
@pytest.mark.parametrize(("ending", "status"), [("SIGKILL", -9), ("SIGHUP", 130)])
def test_a_killed_run_leaves_what_it_had_in_real_time(toy, ending, status):
    outputs = ("--format", "json", "-o", "r.jsonl", "-out", "r.json", "--save", "r.mp4")
    with Camera() as camera, detecting(toy, f"http://{camera.address}/cam", *outputs) as process:
        wait_until(lambda: Path("r.mp4").exists() and b"moof" in Path("r.mp4").read_bytes())
        process.send_signal(getattr(signal, ending))
        assert process.wait() == status
    assert files_in(".") == ["r.json", "r.jsonl", "r.mp4"]
    results, times = results_so_far("r.jsonl"), times_of("r.mp4")
    assert json.loads(Path("r.json").read_text())[0]["frame_id"] == 1
    assert times[-1] > 0.5
    first = results[0]
    last = min(results, key=lambda result: abs(result["time"] - first["time"] - times[-1]))
    assert times[-1] == pytest.approx(last["received"] - first["received"], abs=0.3)
    assert VIDEO.recognises(Path("r.mp4"))


@posix
@pytest.mark.parametrize("form", ["json", "darknet-json"])
def test_a_full_disk_ends_one_output_and_leaves_it_readable(toy, form, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # it would be cut short, and then be used
    outputs = ("--format", form, "-o", "r", "--save", "r.mp4", "--max-frames", 150)
    with Camera() as camera:
        url = f"http://{camera.address}/cam"
        with detecting(toy, url, *outputs, preexec_fn=little_room(40_000)) as process:
            err = process.communicate()[1].decode()
    assert (process.returncode, err.count("cannot be written")) == (1, 1)
    text = Path("r").read_text()
    kept = records(text) if form == "json" else json.loads(text)
    assert 0 < len(kept) < len(times_of("r.mp4"))


@posix
def test_a_run_ends_once_all_its_outputs_have_failed(toy, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    with Camera() as camera:
        arguments = (f"http://{camera.address}/cam", "-o", "r.txt", "--save", "r.mp4")
        with detecting(toy, *arguments, preexec_fn=little_room(3000)) as process:
            err = process.communicate()[1].decode()
    assert (process.returncode, err.count("yolotrt: ")) == (1, 2)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_recording_that_fills_the_disk_plays_up_to_its_last_whole_second(suffix):
    resource = pytest.importorskip("resource")
    noise = np.random.default_rng(0).integers(0, 256, (100, 48, 64, 3), np.uint8)
    limits, added = resource.getrlimit(resource.RLIMIT_FSIZE), 0
    resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, limits[1]))
    try:
        full = pytest.raises(YoloTrtError, match="cannot be written: File too large")
        with full, writing_video(f"r{suffix}", 10, live=True) as add:
            for added, pixels in enumerate(noise):
                add(pixels, added / 10)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert 0 < added - 25 < len(times_of(f"r{suffix}")) <= added


def test_a_camera_that_gives_nothing_leaves_the_earlier_results(detect):
    earlier = put("r.txt", b"dog: 56% (1, 2, 3, 4)\n").read_bytes()
    assert detect("997", "-o", "r.txt").status == 1
    assert Path("r.txt").read_bytes() == earlier


def test_a_stuck_encoder_does_not_hold_up_a_camera(detector, monkeypatch, caplog):
    released, found = threading.Event(), detector(scene())
    monkeypatch.setattr(saving, "draw", lambda pixels, _: released.wait() and pixels)
    with saving.saving(Destination("r.mp4", Names([]), Claims()), reraise) as write:
        for index in range(300):
            write(Frame("cam", index, scene(), 10, live=True, time=index / 10), found)
        released.set()
    assert f"r.mp4: lacks {300 - len(times_of('r.mp4'))} frames" in caplog.text
