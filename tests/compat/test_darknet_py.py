"""`compat.darknet`, against what AlexeyAB's `darknet.py` gave: see darknet_py.py."""

import gc
import json

import numpy as np
import pytest

from tests.compat.darknet_py import RECORDED, display, load, predictions
from yolotrt import YoloTrtError
from yolotrt.compat import darknet

EXPECTED = json.loads(RECORDED.read_text())


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    return load(darknet, tmp_path_factory.mktemp("project"), runtime="cpu")


def test_every_way_of_running_gives_darknets_list(runtime, tmp_path):
    network, names, _ = load(darknet, tmp_path, runtime=runtime)
    found = predictions(darknet, network, names, tmp_path)
    darknet.free_network_ptr(network)
    for way, theirs in EXPECTED["predictions"].items():
        assert [row[0] for row in found[way]] == [row[0] for row in theirs], way
        for column, tolerance in ((1, 1.01e-4), (2, 0.05)):
            sides = ([row[column] for row in side] for side in (found[way], theirs))
            np.testing.assert_allclose(*sides, rtol=0, atol=tolerance, err_msg=way)


def test_printing_and_drawing_are_darknets(loaded):
    assert display(darknet, loaded[2]) == EXPECTED["display"]


def test_an_image_owns_its_memory():
    image = darknet.make_image(512, 512, 3)
    darknet.copy_image_from_bytes(image, b"\xff" * 512 * 512 * 3)
    gc.collect()
    others = [np.zeros((3, 512, 512), np.float32) for _ in range(4)]
    assert (image.data[0], image.data[others[0].size - 1]) == (1, 1)


def test_what_would_crash_darknet_is_an_error(loaded):
    network, names, _ = loaded
    with pytest.raises(YoloTrtError, match="got 5 bytes for an image of 4x4x3"):
        darknet.copy_image_from_bytes(darknet.make_image(4, 4, 3), bytes(5))
    with pytest.raises(YoloTrtError, match="the image is a ndarray"):
        darknet.detect_image(network, names, np.zeros((4, 4, 3), np.uint8))
    with pytest.raises(YoloTrtError, match="has 1 channels"):
        darknet.detect_image(network, names, darknet.make_image(4, 4, 1))
