"""Video that the GPU decodes gives the pixels and detections of OpenCV's frames."""

import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import av
import cv2
import numpy as np
import pytest

from tests.support import assert_same, golden_cases
from yolotrt import Detector

pytestmark = pytest.mark.gpu

BT601, BT709, FULL_RANGE = (6, 1), (1, 1), (1, 2)
"""FFmpeg's numbers for the colour space and range."""


@pytest.fixture(scope="module")
def detect(residual):
    with Detector(residual, runtime="tensorrt", conf=0.1) as detector:
        yield detector


def film(path, encoder="libx264", colours=BT601, layout="yuv420p"):
    picture = cv2.resize(golden_cases()[0][0], (644, 362))
    with av.open(str(path), "w") as file:
        stream = file.add_stream(encoder, 30, {"x265-params": "log-level=none"})
        stream.width, stream.height, stream.pix_fmt = 644, 362, layout
        stream.codec_context.colorspace, stream.codec_context.color_range = colours
        for shift in range(0, 60, 5):
            frame = av.VideoFrame.from_ndarray(np.roll(picture, shift, 1), "bgr24")
            file.mux(stream.encode(frame.reformat(format=layout)))
        file.mux(stream.encode())
    return path


def assert_as_opencv(detect, path, on_gpu=True):
    capture, results = cv2.VideoCapture(str(path)), list(detect.scan(path))
    assert [frame.index for frame, _ in results] == list(range(12))
    for frame, found in results:
        pixels = capture.read()[1]
        assert (frame.picture.frame.format.name == "cuda") == on_gpu
        assert np.array_equal(frame.image, pixels)
        assert_same(detect(pixels), found, score=0, pixels=0)


@pytest.mark.parametrize("colours", [BT601, BT709, FULL_RANGE])
@pytest.mark.parametrize("encoder", ["libx264", "libx265", "libvpx-vp9"])
def test_each_codec_and_colour_space(detect, tmp_path, encoder, colours):
    assert_as_opencv(detect, film(tmp_path / "clip.mp4", encoder, colours))


def test_a_rotated_video(detect, tmp_path):
    one = 1 << 16
    upright, turned = struct.pack(">5i", one, 0, 0, 0, one), struct.pack(">5i", 0, one, 0, -one, 0)
    path = film(tmp_path / "clip.mp4")
    before, _, after = path.read_bytes().rpartition(upright)  # the track's display matrix
    path.write_bytes(before + turned + after)
    assert cv2.VideoCapture(str(path)).read()[1].shape == (644, 362, 3)
    assert_as_opencv(detect, path)


def test_many_videos_at_once_with_ffmpegs_log_on(detect, tmp_path):
    path = film(tmp_path / "clip.mkv")
    alone = [found for _, found in detect.scan(path)]
    results = list(detect.scan([path] * 20, images=False))
    assert [frame.index for frame, _ in results] == [*range(12)] * 20
    for frame, found in results:
        assert_same(alone[frame.index], found, score=0, pixels=0)


def test_detectors_load_while_decoders_open_and_close(detect, residual, tmp_path):
    path, (picture, expected) = film(tmp_path / "clip.mp4"), golden_cases()[0]
    with ThreadPoolExecutor(3) as pool:
        scans = [pool.submit(assert_as_opencv, detect, path) for _ in range(45)]
        while not scans[-1].done():
            with Detector(residual, runtime="tensorrt", conf=0.1) as other:
                assert_same(expected, other(picture))
    for scan in scans:
        scan.result()


@pytest.mark.parametrize(("encoder", "layout"), [("mpeg4", "yuv420p"), ("libx264", "yuv444p")])
def test_what_the_gpu_would_decode_otherwise_stays_on_the_cpu(detect, tmp_path, encoder, layout):
    assert_as_opencv(detect, film(tmp_path / "clip.mp4", encoder, layout=layout), on_gpu=False)


def test_an_applications_own_context_stays_current(detect, tmp_path):
    from yolotrt.runtimes.gpu.driver import check, driver

    own = check(driver.cuCtxCreate(None, 0, 0))
    try:
        assert_as_opencv(detect, film(tmp_path / "clip.mp4"))
        assert int(check(driver.cuCtxGetCurrent())) == int(own)
    finally:
        driver.cuCtxDestroy(own)


def test_a_frame_outlives_its_detector(residual, tmp_path):
    path = film(tmp_path / "clip.mp4")
    with Detector(residual, runtime="tensorrt") as detector, closing(detector.scan(path)) as frames:
        frame, _ = next(frames)
    assert np.array_equal(frame.image, cv2.VideoCapture(str(path)).read()[1])
