"""What all layers share."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from yolotrt.darknet.activations import ACTIVATIONS
from yolotrt.darknet.cfg import Section
from yolotrt.darknet.ops import Array, Ops, Pair, Tensor
from yolotrt.darknet.variants import Variant

INPUT = -1
"""The source that stands for the network's input."""
MAX_WINDOW = 1024


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}x{self.channels}"


@dataclass(frozen=True)
class Parameters:
    """The weights file's arrays by layer, and the Darknet that applies them."""

    arrays: Sequence[Mapping[str, Array]]
    variant: Variant


@dataclass(frozen=True)
class Earlier:
    """The network so far, as the next layer sees it."""

    input: Shape
    layers: Sequence[Layer]

    def shape(self, index: int) -> Shape:
        return self.input if index == INPUT else self.layers[index].shape

    def resolve(self, section: Section, key: str, reference: int) -> int:
        count = len(self.layers)
        index = reference + count if reference < 0 else reference
        if not 0 <= index < count:
            side = "ahead" if index >= count else "before the first layer"
            section.fault(
                f"{key}={reference} points {side}; this is layer {count}, and it can only use"
                " layers before it",
                key,
            )
            return count - 1
        return index

    def references(self, section: Section, key: str) -> tuple[int, ...]:
        listed = section.indexes(key, "layer")
        if not listed:
            section.misfit(f"[{section.name}] has no {key}; add a line such as {key}=-2")
            return (len(self.layers) - 1,)
        indexes = tuple(self.resolve(section, key, reference) for reference in listed)
        for index in indexes:
            if index != INPUT and self.layers[index].misreported:
                section.misfit(
                    f"Darknet takes the antialiased layer {index} at its size before the blur,"
                    " and so reads scrambled values here; refer to an [empty] placed after it,"
                    " and train again",
                    key,
                )
        return indexes


class Layer(ABC):
    """A layer kind is one subclass: it reads its keys, infers its shape and says what it computes.

    Subclasses register themselves in `KINDS` under their section names.
    """

    KINDS: ClassVar[dict[str, type[Layer]]] = {}
    kind: ClassVar[str]
    misreported = False
    """Whether Darknet tells any layer but the next another shape than this one's output has."""

    def __init_subclass__(cls, names: Sequence[str] = ()) -> None:
        if names:
            cls.kind = names[0]
            Layer.KINDS.update(dict.fromkeys(names, cls))

    def __init__(self, section: Section, earlier: Earlier) -> None:
        self.index = len(earlier.layers)
        self.line = section.line
        self.sources: tuple[int, ...] = (self.index - 1,)
        self.input = self.shape = earlier.shape(self.index - 1)
        """`input` is the previous layer's shape, and `shape` this one's."""
        self.activation = "linear"
        self.read(section, earlier)

    @abstractmethod
    def read(self, section: Section, earlier: Earlier) -> None:
        """Take the settings from the section, and set `sources` and `shape` where they differ."""

    def arrays(self, fork: str = "alexeyab") -> dict[str, tuple[int, ...]]:
        """The names and shapes of this layer's arrays, in the weights file's order."""
        return {}

    def constants(self) -> int:
        """How many values this layer adds to an exported graph, shared ones included."""
        return sum(map(math.prod, self.arrays().values()))

    def compute(self, ops: Ops, inputs: Sequence[Tensor], parameters: Parameters) -> Tensor:
        """The output, from those of `sources`."""
        return self.activate(ops, inputs[0])

    def activate(self, ops: Ops, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation](ops, x)

    def unactivated(self) -> Layer:
        """A copy that stops before the activation."""
        linear = copy.copy(self)
        linear.activation = "linear"
        return linear

    def __repr__(self) -> str:
        return f"<layer {self.index} [{self.kind}] {self.shape}>"


def read_stride(section: Section) -> Pair:
    stride = section.integer("stride", 1, 1, MAX_WINDOW)
    y, x = (section.integer(key, stride, 1, MAX_WINDOW) for key in ("stride_y", "stride_x"))
    section.needs("alexeyab", "stride_y", when=y != stride)
    section.needs("alexeyab", "stride_x", when=x != stride)
    return y, x


def slide(section: Section, shape: Shape, window: int, padding: int, stride: Pair) -> Shape:
    """The shape left by a sliding window, given the total padding of an axis."""
    if min(shape.height, shape.width) + padding < window:
        section.misfit(
            f"the {window}x{window} window is larger than its {shape} input; use a larger network"
        )
        return shape
    height, width = (
        (n + padding - window) // s + 1 for n, s in zip(shape[1:], stride, strict=True)
    )
    return Shape(shape.channels, height, width)
