"""What it means for layers and detections to match Darknet's."""

import numpy as np

from tests.support import libdarknet
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.golden import Tolerance
from yolotrt.regression.matching import Selection, match
from yolotrt.runtimes import trace
from yolotrt.vision.postprocess import Postprocessor

LAYER_TOLERANCE = 1e-4
"""Of the largest magnitude in a layer, or of 1 if that is less."""


def assert_same_layer(found, expected, layer):
    assert found.shape == expected.shape, layer
    error = np.abs(found - expected).max() / max(np.abs(expected).max(), 1)
    assert error <= LAYER_TOLERANCE, f"{layer} at line {layer.line} is off by {error:.2g}"


def assert_same_detections(found, expected, conf, iou, nms_beta=None):
    result = match(expected, found, Tolerance(), Selection(conf, iou, nms_beta))
    assert result.passed, "\n".join([result.summary, *map(str, result.differences[:10])])


def assert_matches_darknet(model, picture, conf, iou, reference=None):
    """Returns a real Darknet's detections. Given a `reference` model, Darknet runs that one, and
    only the last layers are compared."""
    spec, given = model.spec, reference or model
    size = (spec.width, spec.height)
    with Darknet(libdarknet(model.variant.fork), given.cfg, given.weights, size) as darknet:
        expected = darknet.run(picture, conf, iou, layers=True)
    found = trace(model, picture, "cpu")
    np.testing.assert_allclose(found.input, expected.input, rtol=0, atol=1e-5)
    layers = model.network.layers[-1:] if reference else model.network.layers
    for layer, output in zip(layers, expected.layers[-len(layers) :], strict=True):
        assert_same_layer(found.layers[layer.index], output, layer)
    heads = [found.layers[head.layer] for head in spec.heads]
    detections = Postprocessor(spec).from_heads(heads, picture.shape[1::-1], conf, iou)
    assert_same_detections(detections, expected.detections, conf, iou, spec.nms_beta)
    return expected.detections
