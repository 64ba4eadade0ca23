"""Recorded sources through the library."""

import os
import sys
import threading

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.apps.media import (
    Camera,
    encoded,
    frames_of,
    picture,
    put,
    scene,
    video,
    with_a_frame_wiped,
)
from yolotrt import YoloTrtError
from yolotrt.media import find_sources, progress
from yolotrt.pipeline import expected_frames


def scanned(detector, *sources):
    errors = []
    results = list(detector.scan(*sources, on_error=lambda error: errors.append(str(error))))
    return results, errors


def noisy(count):
    random = np.random.default_rng(0)
    return [scene(n) | random.integers(0, 32, (96, 128, 3), np.uint8) for n in range(count)]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("v.mp4", "mp4v"),
        ("12:30 [я] 100%d.AVI", "MJPG"),
        (os.fsdecode(b"caf\xe9.mkv"), "FFV1"),
    ],
)
def test_every_frame_comes_in_order_and_gives_what_it_gives_as_a_still(detector, name, codec):
    path = video(name, 90, codec)
    stills = frames_of(put("copy", path.read_bytes()))
    results = list(detector.scan(name))
    assert [(f.source, f.index, f.fps) for f, _ in results] == [(name, n, 10) for n in range(90)]
    for (frame, found), still in zip(results, stills, strict=True):
        assert np.array_equal(frame.image, still)
        assert found.to_dicts() == detector(still).to_dicts() != []


def test_sources_of_every_kind_keep_their_order(detector):
    moving = [Image.fromarray(scene(n)[:, :, ::-1]) for n in range(2)]
    moving[0].save("moving.gif", save_all=True, append_images=moving[1:], duration=100)
    moving[0].save("still.gif")
    sources = [picture("a.png"), video("v.mp4", 2), encoded(scene()), scene(), "*.gif"]
    results = list(detector.scan(*sources))
    assert [f"{frame.source} {frame.index}" for frame, _ in results] == [
        *("a.png 0", "v.mp4 0", "v.mp4 1", "<bytes> 0", "<array> 0"),
        *("moving.gif 0", "moving.gif 1", "still.gif 0"),
    ]
    for at in (0, 3, 4, 5, 7):
        assert results[at][1].to_dicts() == detector(scene()).to_dicts()


def test_thresholds_are_passed_on(detector):
    assert [len(found) for _, found in detector.scan(scene())] == [2]
    assert [len(found) for _, found in detector.scan(scene(), conf=0.95)] == [1]


def test_errors_come_in_their_place(detector):
    for name in ("a.png", "d.png"):
        picture(f"in/{name}")
    for name in ("b.jpg", "c.mp4", "e.avi"):
        put(f"in/{name}", b"junk")
    events = []
    for frame, _ in detector.scan("in", on_error=lambda error: events.append(str(error))):
        events.append(frame.source)
    assert [event[3] for event in events] == list("abcde")
    results = detector.scan("in")
    assert next(results)[0].source == "in/a.png"
    with pytest.raises(YoloTrtError, match=r"in/b\.jpg: is not a picture"):
        next(results)


@pytest.mark.parametrize(
    ("name", "codec"), [("v.avi", "MJPG"), ("v.mkv", "FFV1"), ("v.mp4", "mp4v")]
)
def test_a_video_that_is_cut_short_gives_its_frames_and_an_error(detector, name, codec):
    path = video(name, codec=codec, frames=noisy(40))
    os.truncate(path, path.stat().st_size // 2)
    results, errors = scanned(detector, name)
    assert len(results) == 0 if name == "v.mp4" else 10 < len(results) < 30  # MP4's index is last
    assert errors == [f"{name}: is cut short, so frames are missing; copy it again"]


@pytest.mark.parametrize("stated", [20, 5])
def test_a_damaged_frame_is_told_and_does_not_end_the_video(stated, detector):
    data = with_a_frame_wiped(video("v.avi", 20, "MJPG"), 5)
    data[data.index(b"strh") + 40] = stated  # the header's count of frames
    results, errors = scanned(detector, put("v.avi", data))
    assert len(results) == 19
    assert errors == ["v.avi: is damaged at frame 5, so frames are missing; copy it again"]


def test_a_picture_or_a_video_file_at_a_url_is_read_whole(detector):
    data = video("v.avi", 60, "MJPG").read_bytes()
    files = {"/a.png?key=hunter2": encoded(scene()), "/v.avi": data, "/cut.avi": data[:20000]}
    with Camera([], files, "me:hunter2") as server:
        paths = [*files, "/gone.jpg", "/gone.mp4"]
        results, errors = scanned(
            detector, *(f"http://me:hunter2@{server.address}{p}" for p in paths)
        )
    assert results[0][1].to_dicts() == detector(scene()).to_dicts()
    assert [frame.index for frame, _ in results[1:62]] == [*range(60), 0]
    assert not any(frame.live for frame, _ in results)
    assert [error.split(server.address)[1].split(";")[0] for error in errors] == [
        f"/cut.avi: ended after {len(results) - 61} of 60 frames",
        "/gone.jpg: the server answered 404",
        "/gone.mp4: gives no video",
    ]
    assert "hunter2" not in repr((results, errors))


def test_a_finished_playlist_is_read_whole(detector):
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n0.ts\n#EXT-X-ENDLIST\n"
    with Camera([], {"/v.m3u8": playlist, "/0.ts": video("0.ts", 30).read_bytes()}) as server:
        results = detector.scan(f"http://{server.address}/v.m3u8", reconnect=0)
        assert [(frame.index, frame.live) for frame, _ in results] == [
            (n, False) for n in range(30)
        ]


def test_what_a_caller_keeps_of_a_frame_is_never_decoded_over(detector):
    path = video("v.mp4", 150)
    capture = cv2.VideoCapture(str(path))
    kept = [frame.image[1:, ::2].T for frame, _ in detector.scan(path) if frame.index % 3 == 0]
    expected = [capture.read()[1][1:, ::2].T for _ in range(150)][::3]
    assert np.array_equal(kept, expected)


def test_without_images_a_video_gives_the_same_detections(detector):
    path = video("v.mp4", 20)
    for (_, expected), (frame, found) in zip(
        detector.scan(path), detector.scan(path, images=False), strict=True
    ):
        assert found.to_dicts() == expected.to_dicts() != []
        with pytest.raises(YoloTrtError, match="images=False"):
            _ = frame.image


def test_a_video_is_not_read_far_ahead_and_leaves_no_thread(detector, monkeypatch):
    reads, read = [], cv2.VideoCapture.read
    monkeypatch.setattr(cv2.VideoCapture, "read", lambda *args: reads.append(1) or read(*args))
    results = detector.scan(video("v.mp4", 1000))
    next(results)
    results.close()
    assert not any("yolotrt-video" in thread.name for thread in threading.enumerate())
    assert 0 < len(reads) < 300


@pytest.mark.parametrize(("count", "total", "wide"), [(7, 8, False), (300, None, True)])
def test_a_video_that_states_no_length_is_still_known_for_short_or_long(
    count, total, wide, detector, monkeypatch
):
    sources = [put("v.mjpeg", b"".join(encoded(scene(n), ".jpg") for n in range(count))), scene()]
    assert expected_frames(find_sources(sources)) == total
    widened = []
    monkeypatch.setattr(detector._runtime, "widen", lambda _: widened.append(1) or 1)
    next(detector.scan(sources))
    assert bool(widened) == wide


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_on_long_work(detector, monkeypatch, capsys, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    sources = video("v.mp4", 12), scene()
    for delay in (3600, 0):
        assert capsys.readouterr().err == ""
        for name in ("_LOG_INTERVAL", "_TERMINAL_DELAY"):
            monkeypatch.setattr(progress, name, delay)
        assert len(list(detector.scan(*sources, progress=True))) == 13
    shown = capsys.readouterr().err
    assert ("1/13" in shown, "\r" in shown) == (True, terminal)
