"""Live sources, served on loopback."""

import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.apps.footage import film, numbers, read, zeroed
from tests.apps.media import (
    Camera,
    detecting,
    files_in,
    frames_of,
    put,
    python,
    records,
    wait_until,
)
from yolotrt import YoloTrtError


def test_a_slow_reader_gets_the_newest_frame_and_is_told_what_it_missed(detector, caplog):
    caplog.set_level("INFO", "yolotrt")
    with Camera() as camera, closing(detector.scan(f"http://{camera.address}/cam")) as results:
        taken = [next(results)[0]]
        for _ in range(3):
            mark = camera.sent + 100
            wait_until(lambda mark=mark: camera.sent > mark)
            frame, found = next(results)
            assert frame.live
            assert frame.index > taken[-1].index + 1
            assert found.to_dicts() == detector(frame.image).to_dicts() != []
            taken.append(frame)
    dropped, received = map(int, re.findall(r"dropped (\d+) of (\d+) frames", caplog.text)[-1])
    assert received > taken[-1].index > 200
    assert len(taken) <= received - dropped < 20  # a few were still waiting


def test_a_lost_stream_is_reconnected_until_it_stays_away(detector, caplog):
    caplog.set_level("INFO", "yolotrt")
    indexes = []
    with Camera([30, 0, 30]) as camera, pytest.raises(YoloTrtError, match="not back within 2 s"):
        for frame, _ in detector.scan(f"http://{camera.address}/cam", reconnect=2):
            indexes.append(frame.index)
    assert indexes == sorted(set(indexes))
    assert indexes[-1] == 59
    assert (caplog.text.count("connection lost"), caplog.text.count("reconnected")) == (2, 1)


def test_every_frame_is_given_with_the_time_at_which_it_came():
    began = time.time()
    with Camera([30, 30]) as camera:
        frames, error = read(f"http://{camera.address}/cam.jpg", reconnect=1)
    assert (numbers(frames), error.count("was lost")) == ([*range(60)], 1)
    times, arrivals = [frame.time for frame in frames], [frame.received for frame in frames]
    assert (times, arrivals) == (sorted(times), sorted(arrivals))
    assert began < arrivals[0] < arrivals[-1] < time.time()
    # FFmpeg would put each frame 0.04 s after the last, across the lost connection too.
    assert times[-1] == pytest.approx(arrivals[-1] - arrivals[0], abs=0.001)


def test_one_of_several_sources_that_is_down_at_first_is_tried_again(detector, caplog):
    with Camera([]) as late, Camera() as other:
        urls = f"http://{late.address}/a", f"http://{other.address}/b"
        with closing(detector.scan(urls)) as scan:
            wait_until(lambda: next(scan) and "/a: gives no video" in caplog.text)
            late.sessions.append(None)
            wait_until(lambda: next(scan)[0].source.endswith("/a"))


def test_a_live_source_goes_on_after_damage():
    data = zeroed(film("mpegts"), 0.3, 0.4)
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        result = pool.submit(read, f"tcp://127.0.0.1:{server.getsockname()[1]}", reconnect=0)
        with server.accept()[0] as connection:
            connection.sendall(data)
        frames, _ = result.result()
    assert numbers(frames) == [*range(len(frames))]
    assert (frames[-1].image == frames_of(put("v.ts", film("mpegts")))[-1]).all()


def test_live_sources_run_side_by_side(detector):
    with Camera([None, None]) as camera:
        urls, seen = {f"http://{camera.address}/{name}" for name in ("a.mjpg", "b")}, set()
        with closing(detector.scan(*urls)) as results:
            wait_until(lambda: seen.add(next(results)[0].source) or seen == urls)


def test_a_source_that_refuses_us_is_an_error_at_once(detect):
    with Camera(login="me:other") as camera:
        run = detect(f"http://me:hunter2@{camera.address}/cam")
    assert run.status == 1
    assert run.err.splitlines()[1:] == run.errors
    assert [error.split(";")[0] for error in run.errors] == [
        f"yolotrt: http://me:***@{camera.address}/cam: gives no video"
    ]


def test_a_camera_that_is_not_there(detect):
    run = detect("997")
    assert (run.status, len(run.errors)) == (1, 1)
    assert "camera 997: gives no video; check that it is plugged in" in run.err


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_interrupting_completes_the_outputs_and_none_holds_the_password(toy, ending):
    with Camera([20, 0, None], login="me:hunter2") as camera:
        url = f"http://me:hunter2@{camera.address}/cam?token=hunter2"
        outputs = (
            "--format",
            "json",
            "--save",
            "out",
            "--save-labels",
            "out",
            "-out",
            "out/o.json",
        )
        with detecting(toy, url, *outputs) as process:
            out = b""
            while not out or records(out)[-1]["frame"] < 25:
                out += process.stdout.readline() or pytest.fail(process.stderr.read().decode())
            process.send_signal(ending)
            out, err = out + process.stdout.read(), process.stderr.read()
            assert process.wait() == 130
    assert records(out)[0]["source"] == f"http://me:***@{camera.address}/cam?token=***"
    assert b"reconnected" in err
    assert b"Traceback" not in err
    (recording,) = Path("out").glob("*.mp4")
    assert len(records(out)) - len(frames_of(recording)) in (0, 1)
    assert Path("out/o.json").read_text().endswith("]")
    saved = [name.encode() + Path("out", name).read_bytes() for name in files_in("out")]
    assert not any(b"hunter2" in text for text in (out, err, *saved))


def test_a_program_may_exit_in_the_middle_of_a_stream(toy):
    code = "import sys, yolotrt; s = yolotrt.Detector(sys.argv[1], runtime='cpu').scan(sys.argv[2])"
    with Camera() as camera, python("-c", f"{code}; next(s)", toy, f"http://{camera.address}") as p:
        assert (p.communicate()[1], p.returncode) == (b"", 0)
