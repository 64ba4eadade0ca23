"""Tensors with Python's operators, so that arithmetic in a graph reads as arithmetic."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from yolotrt.darknet.ops import Tensor
from yolotrt.export.ops import OnnxOps


@dataclass(frozen=True, eq=False)
class Value:
    """Each operation adds a node. Operands that are not a `Value` become constants."""

    ops: OnnxOps
    name: Tensor
    dtype: DTypeLike = np.float32

    def constant(self, value: ArrayLike) -> Value:
        return Value(self.ops, self.ops.constant(value, self.dtype), self.dtype)

    def apply(self, function: str, *others: Value | ArrayLike, **attributes: Any) -> Value:
        names = [(x if isinstance(x, Value) else self.constant(x)).name for x in others]
        return Value(self.ops, self.ops.node(function, self.name, *names, **attributes), self.dtype)

    def cast(self, dtype: DTypeLike) -> Value:
        return Value(self.ops, self.ops.cast(self.name, dtype), dtype)

    def sum(self, axis: int) -> Value:
        """The axis stays, with a length of 1."""
        return Value(self.ops, self.ops.sum(self.name, axis - 1), self.dtype)

    def largest(self, count: int) -> tuple[Value, Value]:
        """The largest values along axis 1, in falling order, and their indexes."""
        values = self.apply("TopK", Value(self.ops, self.ops.constant([count], np.int64)), axis=1)
        self.ops.graph.node[-1].output.append(indexes := f"{values.name}/indexes")
        return values, Value(self.ops, indexes, np.int64)

    def maximum(self, axis: int) -> Value:
        """The axis stays, with a length of 1."""
        return Value(self.ops, self.ops.maximum(self.name, axis - 1), self.dtype)

    def take(self, indexes: Value | ArrayLike, axis: int = 0) -> Value:
        if not isinstance(indexes, Value):
            indexes = Value(self.ops, self.ops.constant(indexes, np.int64), np.int64)
        return self.apply("Gather", indexes, axis=axis)

    def reshape(self, *shape: int) -> Value:
        return self.apply("Reshape", Value(self.ops, self.ops.constant(shape, np.int64)))

    def below(self, limit: Value | ArrayLike) -> Value:
        """1 where this is less than `limit`, and 0 elsewhere."""
        return self.apply("Less", limit).cast(np.float32)

    def above(self, limit: Value | ArrayLike) -> Value:
        """1 where this is more than `limit`, and 0 elsewhere."""
        return self.apply("Greater", limit).cast(np.float32)

    def __add__(self, other: Value | ArrayLike) -> Value:
        return self.apply("Add", other)

    def __sub__(self, other: Value | ArrayLike) -> Value:
        return self.apply("Sub", other)

    def __mul__(self, other: Value | ArrayLike) -> Value:
        return self.apply("Mul", other)

    def __truediv__(self, other: Value | ArrayLike) -> Value:
        """For integers, this drops the remainder."""
        return self.apply("Div", other)

    def __rsub__(self, other: float) -> Value:
        return self.constant(other) - self
