"""A convolution's weights as the tensor cores read them: each a sum of two FP16 numbers."""

from __future__ import annotations

import numpy as np

from yolotrt.darknet.layers import Convolutional, Parameters
from yolotrt.darknet.ops import Array

_TOP = np.float32(2**15)
"""The largest power of two in FP16."""


def _power_above(peaks: Array) -> Array:
    """Dividing by a power of two rounds nothing."""
    return np.ldexp(np.float32(1), np.frexp(np.maximum(peaks, 2.0**-110))[1])


def _dense(kernel: Array, groups: int) -> Array:
    """The kernel of a grouped convolution, with zeros for the channels of the other groups."""
    blocks = kernel.reshape(groups, len(kernel) // groups, 1, *kernel.shape[1:])
    chosen = np.eye(groups, dtype=np.float32)[:, None, :, None, None, None]
    return (blocks * chosen).reshape(len(kernel), -1, *kernel.shape[2:])


def pack(layer: Convolutional, parameters: Parameters) -> tuple[bytes, bytes, bytes, bytes]:
    """The weights, a gain for each input channel, and a factor and a bias for each filter.

    A weight is stored divided by its channel's gain and its filter's factor, which bring the
    largest of every channel and filter to the top of FP16's range.
    """
    kernel, biases = layer.folded(parameters)
    kernel = _dense(kernel, layer.groups) if layer.groups > 1 else kernel
    filters, channels = kernel.shape[:2]
    taps = np.zeros((layer.size**2, filters + -filters % 64, channels + -channels % 32), np.float32)
    taps[:, :filters, :channels] = kernel.reshape(filters, channels, -1).transpose(2, 0, 1)
    peaks = np.abs(taps).max(axis=0)
    factors = _power_above(peaks.max(axis=1))[:, None] / _TOP
    used = (peaks / factors).max(axis=0) / _TOP
    gains = _power_above(used)
    taps /= factors
    taps /= gains

    # A thread has four channels or filters in a row, which the tensor cores see as two pairs.
    order = np.arange(16).reshape(4, 2, 2).transpose(1, 0, 2).ravel()
    rows = (np.arange(0, taps.shape[1], 16)[:, None] + order).ravel()
    turns = taps.reshape(len(taps), len(rows), -1, 32).transpose(2, 0, 1, 3)[:, :, rows]
    high = turns.astype("<f2")
    halves = np.concatenate([high, (turns - high).astype("<f2")], axis=-1)
    # The 16-byte pieces of a row are swizzled by its number, to avoid bank conflicts.
    row, column = np.ogrid[:8, :64]
    unswizzled = column ^ row * 8
    places = 64 * row + unswizzled // 16 * 16 + order[unswizzled % 16]
    weights = halves.reshape(-1, 512).take(places.ravel(), axis=1)
    return (
        weights.tobytes(),
        np.where(used > 0, gains, 0).astype("<f4").tobytes(),
        factors.astype("<f4").tobytes(),
        np.pad(biases, (0, -filters % 64)).astype("<f4").tobytes(),
    )
