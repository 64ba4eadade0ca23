"""The letterbox kernel gives the CPU's network input, bit for bit, from every form of picture."""

import itertools
from contextlib import closing

import av
import numpy as np
import pytest

from yolotrt.darknet.model import load_model
from yolotrt.darknet.precision import Precision
from yolotrt.vision.letterbox import network_input
from yolotrt.vision.video_picture import Orientation, VideoPicture


@pytest.fixture
def runtime(residual, any_gpu):
    from yolotrt.runtimes.gpu.tensorrt.build import engine_parts
    from yolotrt.runtimes.gpu.tensorrt.runtime import TensorRtRuntime

    model = load_model(residual)
    parts = engine_parts(model, Precision(), 0, 1, every_layer=True)
    with closing(TensorRtRuntime(model.spec, parts, 0, None)) as opened:
        yield opened


def noise(width, height, layout, colorspace=2, color_range=0):
    frame, random = av.VideoFrame(width, height, layout), np.random.default_rng(0)
    frame.colorspace, frame.color_range = colorspace, color_range
    for plane in frame.planes:
        plane.update(random.bytes(plane.buffer_size))
    return frame


def assert_exact(runtime, picture, pixels):
    assert np.array_equal(runtime.read_layers(picture).input, network_input(pixels, runtime.spec))


def test_yuv_planes_in_each_colour_space_and_orientation(runtime):
    tags = [("yuv420p", 2, 0), ("yuv420p", 1, 1), ("yuv420p", 1, 2), ("yuvj420p", 5, 2)]
    turns = itertools.product([False, True], repeat=3)
    for tag, turn in zip(itertools.cycle(tags), turns):
        picture = VideoPicture(noise(150, 94, *tag), Orientation(*turn))
        assert runtime.stage(picture).nbytes < picture.bgr().nbytes
        assert_exact(runtime, picture, picture.bgr())


@pytest.mark.parametrize(
    "frame",
    [(151, 94, "yuv420p"), (150, 93, "yuv420p"), (64, 48, "yuv422p"), (64, 48, "yuv420p", 7)],
)
def test_other_video_frames_are_converted_on_the_host(runtime, frame):
    picture = VideoPicture(noise(*frame), Orientation())
    assert_exact(runtime, picture, picture.bgr())


def test_arrays_of_any_strides_and_a_network_input(runtime):
    base = np.random.default_rng(0).integers(0, 256, (61, 95, 4), np.uint8)
    views = [base, base[::-1, ::-1, 2::-1], base[:, :, 0], base[5:9, 5:9], base.swapaxes(0, 1)]
    for view in (*views, base[:1], np.broadcast_to(base[:1], base.shape)):
        assert_exact(runtime, view, view.copy())
    tensor = network_input(base, runtime.spec) - np.float32(0.25)
    assert np.array_equal(runtime.read_layers(tensor).input, tensor)
