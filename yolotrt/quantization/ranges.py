"""The range of each layer's output, from histograms that take one pass and fixed memory.

The bins are logarithmic, so they need no bounds beforehand and the pictures' order plays no part.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from yolotrt.darknet.model import Model
from yolotrt.darknet.ops import Array
from yolotrt.errors import YoloTrtError
from yolotrt.export import export_onnx
from yolotrt.quantization.pictures import Views
from yolotrt.runtimes.cpu import Session
from yolotrt.vision.letterbox import network_input

Counts = NDArray[np.float64]

PERCENTILE = 99.999

_SIGN, _INFINITY = 0x8000, 0x7F80
MAGNITUDES = (np.arange(_INFINITY, dtype=np.uint32) << 16 | 0x8000).view(np.float32).astype(float)
"""The middle of each bin. A value's bin is the top 16 bits of its float32, less the sign."""


def histogram(values: Array) -> Counts:
    """How many values have each of `MAGNITUDES`, and after those, how many are not finite."""
    upper_halves = np.ascontiguousarray(values, "<f4").view("<u2").ravel()[1::2]
    counts = np.bincount(upper_halves, minlength=2 * _SIGN)
    return np.asarray(counts.reshape(2, _SIGN).sum(0, np.float64))


def histograms(model: Model, views: Views) -> Counts:
    """A row for each layer: how often its fp32 output has each of `MAGNITUDES`."""
    layers = range(len(model.network.layers))
    session = Session(export_onnx(model, outputs=layers).SerializeToString())
    counts = np.zeros((len(layers), _SIGN))
    for view in views.shown("Calibrating"):
        for row, output in zip(counts, session(network_input(view, model.spec)), strict=True):
            row += histogram(output)
    if (broken := counts[:, _INFINITY:].any(axis=1)).any():
        raise YoloTrtError(
            f"{model.weights}: layer {broken.argmax()} gives NaN or infinite values even in fp32;"
            " use other weights"
        )
    return counts[:, :_INFINITY]


def percentile(counts: Counts, percent: float = PERCENTILE) -> float:
    """The magnitude that this many in a hundred do not exceed, to three digits."""
    reached = counts.cumsum()
    return float(f"{MAGNITUDES[reached.searchsorted(reached[-1] * (percent / 100))]:.3g}")


def measure_ranges(model: Model, views: Views) -> dict[int, float]:
    return dict(enumerate(map(percentile, histograms(model, views))))
