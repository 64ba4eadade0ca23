"""`antialiasing`: a layer runs at stride 1, and a fixed blur then takes the stride."""

from __future__ import annotations

import numpy as np

from yolotrt.darknet.cfg import Section
from yolotrt.darknet.layers.base import Shape, slide
from yolotrt.darknet.ops import Ops, Pair, Tensor

_TAPS = ((), (0.25, 0.5, 0.25), (0.5, 0.5))


class Blur:
    """Does nothing where the section does not ask for it."""

    def __init__(self, section: Section, stride: Pair) -> None:
        self.taps = _TAPS[section.integer("antialiasing", 0, 0, 2)]
        section.needs("alexeyab", "antialiasing", when=self.taps)
        self.stride = stride
        self.stride_before = (1, 1) if self.taps else stride
        self.padding = len(self.taps) % 2

    def shape(self, section: Section, before: Shape) -> Shape:
        if not self.taps:
            return before
        return slide(section, before, len(self.taps), 2 * self.padding, self.stride)

    def apply(self, ops: Ops, x: Tensor, channels: int) -> Tensor:
        if not self.taps:
            return x
        kernel = np.tile(np.outer(self.taps, self.taps).astype(np.float32), (channels, 1, 1, 1))
        bias = np.zeros(channels, np.float32)
        return ops.convolve(
            x, kernel, bias, stride=self.stride, padding=self.padding, dilation=1, groups=channels
        )
