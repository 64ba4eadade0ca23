"""The range of each layer's output, from histograms that take one pass and fixed memory.

ONNX Runtime's calibrators hold every layer's output for every picture until they have seen all.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from yolotrt.darknet.model import Model
from yolotrt.darknet.ops import Array
from yolotrt.errors import YoloTrtError
from yolotrt.export import export_onnx
from yolotrt.export.ops import INT8_LIMIT
from yolotrt.quantization.pictures import Views
from yolotrt.runtimes.cpu import Session
from yolotrt.vision.letterbox import network_input

Counts = NDArray[np.float64]

POWER = 3
"""Of the error that a range minimises. Squares clip too much: large values carry the objects."""

_SIGN, _INFINITY = 0x8000, 0x7F80
_OCTAVE = 128
MAGNITUDES = (np.arange(_INFINITY, dtype=np.uint32) << 16 | 0x8000).view(np.float32).astype(float)
"""The middle of each bin. A value's bin is the top 16 bits of its float32, less the sign."""


def histogram(values: Array) -> Counts:
    """How many values have each of `MAGNITUDES`, and after those, how many are not finite."""
    halves = np.ascontiguousarray(values, "<f4").view("<u2").reshape(-1, values.shape[-1], 2)
    counts = cv2.calcHist([halves], [1], None, [2 * _SIGN], [0, 2 * _SIGN])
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


def best_range(counts: Counts, power: int = POWER) -> float:
    """The range at which rounding and clipping together give the least sum of |error| ** power."""
    (used,) = counts.nonzero()
    ranges = MAGNITUDES[max(used[-1] - 4 * _OCTAVE, 0) : used[-1] + 1, None]
    values, half_step = MAGNITUDES[used], ranges / INT8_LIMIT / 2
    rounding = np.minimum(half_step**power / (power + 1), values**power)
    errors = np.where(values > ranges + half_step, (values - ranges) ** power, rounding)
    return float(f"{ranges[np.argmin(errors @ counts[used]), 0]:.3g}")


def measure_ranges(model: Model, views: Views) -> dict[int, float]:
    return dict(enumerate(map(best_range, histograms(model, views))))
