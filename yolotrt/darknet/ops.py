"""The few tensor operations in which every layer says what it computes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Tensor = str
"""The name of a batch of values. Shapes and axes below leave the batch out."""
Array = NDArray[np.float32]
Pair = tuple[int, int]
"""Vertical, then horizontal."""


class Ops(Protocol):
    def apply(self, function: str, *operands: Tensor | float | Array, **settings: float) -> Tensor:
        """An elementwise function by its ONNX name. Operands broadcast."""

    def clip(self, x: Tensor, low: float, high: float) -> Tensor: ...

    def convolve(
        self,
        x: Tensor,
        kernel: Array,
        bias: Array,
        *,
        stride: Pair,
        padding: int,
        dilation: int,
        groups: int,
    ) -> Tensor: ...

    def pool(
        self,
        x: Tensor,
        kind: Literal["Max", "Average"],
        size: int,
        stride: Pair,
        before: Pair = (0, 0),
        after: Pair = (0, 0),
    ) -> Tensor:
        """Padded cells take no part."""

    def global_mean(self, x: Tensor) -> Tensor: ...

    def maximum(self, x: Tensor, axis: int) -> Tensor:
        """The axis stays, with length 1."""

    def upsample(self, x: Tensor, factor: int) -> Tensor: ...

    def pad(self, x: Tensor, after: Pair) -> Tensor: ...

    def slice(self, x: Tensor, axis: int, start: int, stop: int) -> Tensor: ...

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        """Along the channels."""

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor: ...

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor: ...
