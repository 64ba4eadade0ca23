import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import DOG, assert_same, libdarknet
from yolotrt import Detector
from yolotrt.regression.darknet import Darknet
from yolotrt.vision.nms import overlap, suppress
from yolotrt.vision.pictures import read_picture


def one_at_a_time(boxes, groups, limit, beta):
    alive = np.ones(len(groups), bool)
    for i in range(len(groups)):
        if alive[i]:
            beaten = (overlap(boxes[:, i : i + 1], boxes, beta) > limit) & (groups == groups[i])
            alive[i + 1 :] &= ~beaten[i + 1 :]
    return alive


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32 - 1),
    count=st.sampled_from([0, 1, 2, 30, 128, 129, 700, 5000]),
    classes=st.sampled_from([1, 3, 80]),
    spread=st.sampled_from([0.02, 0.3, 4.0]),
    limit=st.sampled_from([0.0, 0.1, 0.45, 0.5, 0.8]),
    beta=st.sampled_from([None, 0.6]),
)
def test_the_vectorised_nms_is_the_greedy_one(seed, count, classes, spread, limit, beta):
    random = np.random.default_rng(seed)
    count = min(count, 700) if spread > 1 or limit > 0.5 else count
    centres = random.normal(0.5, spread, (2, count))
    sides = np.exp(random.normal(-1.5, 0.6, (2, count)))
    boxes = np.vstack([centres - sides / 2, centres + sides / 2, sides.prod(0)]).astype(np.float32)
    groups = random.integers(0, classes, count)
    expected = one_at_a_time(boxes, groups, limit, beta)
    assert np.array_equal(suppress(boxes, groups, limit, beta), expected)


@pytest.mark.parametrize(
    ("fork", "name"), [("pjreddie", "yolov3-tiny"), ("alexeyab", "yolov4-tiny")]
)
def test_thousands_of_candidates_give_darknets_detections(fork, name, tiny_weights):
    picture = read_picture(DOG)
    with Detector(name, runtime="cpu") as detect:
        model = detect.model
        with Darknet(libdarknet(fork), model.cfg, model.weights) as darknet:
            expected = darknet.run(picture, 2e-5, 0.45).detections
        assert len(detect(picture, conf=2e-5, iou=1)) > 1000
        assert_same(expected, detect(picture, conf=2e-5), conf=2e-5)
