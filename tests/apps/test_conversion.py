"""Videos whose frames some releases of OpenCV fail to convert, with no sign of it."""

import logging

import cv2
import numpy as np
import pytest

from tests.apps.media import Camera, encoded, put, scene, video
from yolotrt import YoloTrtError
from yolotrt.media import conversion

UPGRADE = "pip install 'opencv-python-headless>=5.1'"


def interlaced(frames):
    planes = [b"FRAME\n" + cv2.cvtColor(f, cv2.COLOR_BGR2YUV_I420).tobytes() for f in frames]
    return put("v.y4m", b"YUV4MPEG2 W128 H96 F25:1 It C420jpeg\n" + b"".join(planes))


def resized(frames):
    larger = [cv2.resize(frame, (256, 192)) for frame in frames[3:]]
    return put("v.mjpeg", b"".join(encoded(frame, ".jpg") for frame in frames[:3] + larger))


@pytest.mark.parametrize("make", [interlaced, resized])
def test_a_video_gives_its_own_frames_or_names_the_upgrade(detector, make):
    frames = [scene(5 * number) for number in range(12)]
    try:
        results = list(detector.scan(make(frames)))
    except YoloTrtError as error:
        assert make is interlaced and not conversion.CONVERTS_ALL
        assert UPGRADE in str(error)
    else:
        for (frame, _), expected in zip(results, frames, strict=True):
            assert np.abs(frame.image[8, 8].astype(int) - expected[8, 8]).max() < 5


@pytest.mark.parametrize("shade", [0, 1])
def test_a_still_video_is_no_error(detector, monkeypatch, caplog, shade):
    monkeypatch.setattr(conversion, "CONVERTS_ALL", False)
    path = video("v.mkv", codec="FFV1", frames=[scene() * shade] * 40)
    assert len(list(detector.scan(path))) == 40
    assert not caplog.records


def test_a_still_stream_is_told_of_once_if_opencv_could_be_the_cause(detector, monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("yolotrt"), "propagate", True)
    data = video("v.avi", codec="MJPG", frames=[scene()] * 80).read_bytes()
    for converts_all, warnings in ((True, 0), (False, 1)):
        monkeypatch.setattr(conversion, "CONVERTS_ALL", converts_all)
        with Camera([], {"/v.avi": data}) as server:
            assert len(list(detector.scan(f"http://{server.address}/v.avi"))) == 80
        assert caplog.text.count(UPGRADE) == warnings
