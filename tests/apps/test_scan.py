"""Recorded sources through the library."""

import os
import sys
import threading

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.apps.media import (
    encoded,
    frames_of,
    picture,
    put,
    scene,
    video,
    wait_until,
    with_a_frame_wiped,
)
from yolotrt import YoloTrtError
from yolotrt.media import find_sources, progress
from yolotrt.media.decoder import Decoder
from yolotrt.pipeline import expected_frames


def scanned(detector, *sources):
    errors = []
    results = list(detector.scan(*sources, on_error=lambda error: errors.append(str(error))))
    return results, errors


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


@pytest.mark.parametrize("stated", [20, 5])
def test_a_damaged_frame_is_told_and_does_not_end_the_video(stated, detector):
    data = with_a_frame_wiped(video("v.avi", 20, "MJPG"), 5)
    data[data.index(b"strh") + 40] = stated  # the header's count of frames
    results, errors = scanned(detector, put("v.avi", data))
    assert [frame.index for frame, _ in results] == [*range(5), *range(6, 20)]
    assert errors == ["v.avi: is damaged, and lacks about 1 frame, from frame 5; copy it again"]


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
    reads, decode = [], Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *args: reads.append(1) or decode(*args))
    results = detector.scan(video("v.mp4", 1000))
    next(results)
    results.close()
    wait_until(lambda: not any(thread.name == "yolotrt-read" for thread in threading.enumerate()))
    assert 0 < len(reads) < 300


@pytest.mark.parametrize(("count", "total"), [(7, 8), (300, None)])
def test_a_video_that_states_no_length_is_counted_if_it_is_short(count, total):
    sources = [put("v.mjpeg", b"".join(encoded(scene(n), ".jpg") for n in range(count))), scene()]
    assert expected_frames(find_sources(sources)) == total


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
