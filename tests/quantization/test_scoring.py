import numpy as np
import pytest

from yolotrt import Detections
from yolotrt.quantization.scoring import ap50_loss, drift


def row(classes, score=0.9, shift=0):
    """Boxes of 10 by 10, side by side."""
    left = 20 * np.arange(len(classes))[:, None] + shift
    boxes = (left * [1, 0, 1, 0] + [0, 0, 10, 10]).astype(np.float32)
    scores = np.full(len(classes), score, np.float32)
    return Detections(boxes, scores, np.array(classes, np.int64), ("a", "b", "c"), 9000, 10)


@pytest.mark.parametrize(
    ("found", "labels", "loss"),
    [
        ([0] * 30, [0] * 30, 0),
        ([], [0] * 30, 100),
        ([0] * 27, [0] * 30, 10),
        ([0] * 200, [0] * 200 + [1] * 20, 50),  # a common class does not hide a lost one
        ([0] * 20, [0] * 20 + [1], 100 / 21),  # one object is not a whole class
    ],
)
def test_loss(found, labels, loss):
    assert ap50_loss([row(found)], [row(labels)]) == pytest.approx(loss)


@pytest.mark.parametrize(
    ("other", "distance"),
    [
        (row([0]), 0),
        (row([0], 0.8), 2 * 0.1**2),
        (row([0], shift=1), 2 * (0.9 * 2 / 11) ** 2),
        (row([]), 0.9**2),
        (row([0, 1]), 0.9**2),
    ],
)
def test_drift(other, distance):
    assert drift(row([0]), other, 0.25) == pytest.approx(distance, abs=1e-6)
