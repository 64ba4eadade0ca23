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


def results_so_far(path):
    text = Path(path).read_text() if Path(path).exists() else ""
    return records(text[: text.rfind("\n") + 1])


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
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


@pytest.mark.parametrize("form", ["json", "darknet-json"])
def test_a_full_disk_ends_one_output_and_leaves_it_readable(detect, form):
    names = put("long.names", b"r" * 5000 + b"\nblue\n")  # so that the results fill it first
    outputs = ("--format", form, "-o", "r", "--save", "r.mp4", "--names", names)
    with Camera() as camera, little_room(200_000):
        run = detect(f"http://{camera.address}/cam", *outputs, "--max-frames", 80)
    assert (run.status, run.errors) == (1, ["yolotrt: r: cannot be written: File too large"])
    text = Path("r").read_text()
    kept = records(text) if form == "json" else json.loads(text)
    assert 0 < len(kept) < len(times_of("r.mp4")) == 80


def test_a_run_ends_once_all_its_outputs_have_failed(detect):
    with Camera() as camera, little_room(3000):
        run = detect(f"http://{camera.address}/cam", "-o", "r.txt", "--save", "r.mp4")
    assert (run.status, len(run.errors)) == (1, 2)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_recording_that_fills_the_disk_plays_up_to_its_last_whole_second(suffix):
    noise = np.random.default_rng(0).integers(0, 256, (100, 48, 64, 3), np.uint8)
    full = pytest.raises(YoloTrtError, match="cannot be written: File too large")
    with little_room(60_000), full, writing_video(f"r{suffix}", 10, live=True) as add:
        for added, pixels in enumerate(noise):
            add(pixels, added / 10)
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
