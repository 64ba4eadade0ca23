"""What it means for layers and detections to match Darknet's."""

import numpy as np

from yolotrt.regression.golden import Tolerance
from yolotrt.regression.matching import Selection, match

LAYER_TOLERANCE = 1e-4
"""Of the largest magnitude in a layer, or of 1 if that is less."""


def assert_same_layer(found, expected, layer):
    assert found.shape == expected.shape, layer
    error = np.abs(found - expected).max() / max(np.abs(expected).max(), 1)
    assert error <= LAYER_TOLERANCE, f"{layer} at line {layer.line} is off by {error:.2g}"


def assert_same_detections(found, expected, conf, iou, nms_beta=None):
    result = match(expected, found, Tolerance(), Selection(conf, iou, nms_beta))
    assert result.passed, "\n".join([result.summary, *map(str, result.differences[:10])])
