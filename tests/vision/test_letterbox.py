from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.support import libdarknet
from yolotrt import Detector
from yolotrt.darknet.model import load_model
from yolotrt.regression.darknet import Darknet
from yolotrt.runtimes import trace
from yolotrt.vision.letterbox import network_input, opencv_resize, placement

SIZES = [(96, 64), (768, 576), (31, 17), (2, 2), (97, 333), (1920, 1080), (50, 3), (640, 201)]


def noise(width, height, *depth):
    return np.random.default_rng(width).integers(0, 256, (height, width, *depth), np.uint8)


def test_the_input_is_darknets_bit_for_bit(residual):
    model = load_model(residual)
    with Darknet(libdarknet("pjreddie"), model.cfg, model.weights) as darknet:
        for size in SIZES + [(40, height) for height in range(65, 130)]:
            picture = noise(*size, 3)
            expected = darknet.run(picture, 0.5, 0.45, layers=True).input
            assert np.array_equal(network_input(picture, model.spec), expected), size


def test_opencvs_resize_is_matched_byte_for_byte(residual):
    rng = np.random.default_rng(0)
    odd = [(1, 1), (1, 9), (192, 128), (48, 32), *rng.integers(1, 300, (40, 2)).tolist()]
    spec = replace(load_model(residual).spec, resize="opencv", letterbox=False)
    for size in SIZES + odd:
        picture = noise(*size, 3)
        expected = cv2.resize(picture, (spec.width, spec.height))[:, :, ::-1].transpose(2, 0, 1)
        assert np.array_equal(network_input(picture, spec), expected / np.float32(255)), size
        target = rng.integers(1, 200, 2).tolist()
        for pixels in (picture, noise(*size)):
            assert np.array_equal(opencv_resize(pixels, *target), cv2.resize(pixels, target)), size


@pytest.mark.gpu
def test_the_kernel_gives_the_same_bits(residual):
    model = load_model(residual)
    pictures = [noise(*size, 3) for size in [*SIZES[:3], (1, 1), (1920, 1080)]] + [noise(70, 99)]
    for picture in pictures:
        found = trace(model, picture, "tensorrt").input
        assert np.array_equal(found, network_input(picture, model.spec)), picture.shape


@pytest.mark.parametrize("size", [(1, 1), (10000, 3), (3, 10000), (1, 500), (500, 1)])
def test_slivers_give_finite_results(size, residual, runtime):
    with Detector(residual, runtime=runtime) as detect:
        assert min(placement(detect.spec, *size)[:2]) >= 2
        found = detect(noise(*size, 3), conf=0)
    assert len(found)
    assert np.isfinite(found.xyxy).all()
    assert np.isfinite(found.confidence).all()
