"""A cfg as a typed network with inferred shapes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

from yolotrt.darknet.cfg import Section, read_sections, suggestion
from yolotrt.darknet.layers import INPUT, Earlier, Head, Layer, Shape
from yolotrt.darknet.training_keys import LAYER_KEYS, NET_KEYS
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike

MAX_SIDE = 8192
MAX_PARAMETERS = 500_000_000
MAX_LAYER_VALUES = 1 << 30

Size = int | str | tuple[int, int]


@dataclass(frozen=True)
class Network:
    input: Shape
    layers: tuple[Layer, ...]
    letter_box: bool
    forks: Mapping[str, str]
    """For each fork that the network cannot run without: where, and what needs it."""

    @property
    def heads(self) -> tuple[Head, ...]:
        return tuple(layer for layer in self.layers if isinstance(layer, Head))

    def shape(self, index: int) -> Shape:
        return Earlier(self.input, self.layers).shape(index)

    def needed_for(self, outputs: Iterable[int]) -> list[Layer]:
        """The layers that these depend on, themselves included, in order."""
        needed = set(outputs)
        for layer in reversed(self.layers):
            if layer.index in needed:
                needed.update(layer.sources)
        return [layer for layer in self.layers if layer.index in needed]

    def readers(self, index: int) -> list[Layer]:
        return [layer for layer in self.layers if index in layer.sources]


def count_parameters(layer: Layer, fork: str = "alexeyab") -> int:
    return sum(map(math.prod, layer.arrays(fork).values()))


def parse_size(size: Size) -> tuple[int, int]:
    """Width and height from 608, "608", "544x288" or (544, 288)."""
    if isinstance(size, tuple | list) and all(isinstance(side, Integral) for side in size):
        size = "x".join(map(str, size))
    match = re.fullmatch(r"([0-9]{1,9})(?:[xX]([0-9]{1,9}))?", str(size).strip())
    if not match:
        raise YoloTrtError(f"size {size!r} is not like 608, or 544x288 with the width first")
    width, height = int(match[1]), int(match[2] or match[1])
    if not 1 <= min(width, height) <= max(width, height) <= MAX_SIDE:
        raise YoloTrtError(f"size {size}: the limit is 1 to {MAX_SIDE} pixels a side")
    return width, height


def read_cfg(path: PathLike, size: Size | None = None) -> Network:
    """The network that a cfg describes, at its own input size or at `size`."""
    sides = None if size is None else parse_size(size)
    sections = read_sections(path)
    if not sections or sections[0].name not in ("net", "network"):
        raise YoloTrtError(f"{path}: does not start with [net]; is it a Darknet cfg?")
    if sides is None:
        return _assemble(sections, None)
    try:
        return _assemble(sections, sides)
    except YoloTrtError as error:
        own = _assemble(sections, None)  # raises if the size is not to blame
        stride = max(round(own.input.width / head.shape.width) for head in own.heads) or 1
        nearest = [max(round(side / stride), 1) * stride for side in sides]
        if tuple(nearest) == sides:
            raise
        raise YoloTrtError(
            f"{path}: its strides do not allow the size {sides[0]}x{sides[1]}; use multiples of"
            f" {stride}, such as {nearest[0]}x{nearest[1]}"
        ) from error


def _assemble(sections: Sequence[Section], sides: tuple[int, int] | None) -> Network:
    net, *rest = sections
    net.asked |= {"width", "height"}
    width, height = sides or (net.integer(key, 0, 1, MAX_SIDE) for key in ("width", "height"))
    channels = net.integer("channels", 0, 1)
    if channels not in (1, 3):
        raise net.error(f"channels={channels} is not supported; pictures have 1 or 3", "channels")
    letter_box = net.flag("letter_box")
    net.finish(NET_KEYS)

    layers: list[Layer] = []
    earlier = Earlier(Shape(channels, height, width), layers)
    forks: dict[str, str] = {}
    parameters = 0
    for section in rest:
        section.forks.clear()
        layer = _read_layer(section, earlier)
        parameters += count_parameters(layer)
        if parameters > MAX_PARAMETERS:
            raise section.error(f"this layer passes the limit of {MAX_PARAMETERS:,} parameters")
        layers.append(layer)
        forks = section.forks | forks
    network = Network(earlier.input, tuple(layers), letter_box, forks)
    _check_heads(network, sections)
    return network


def _read_layer(section: Section, earlier: Earlier) -> Layer:
    if section.name not in Layer.KINDS:
        raise section.error(
            f"the layer {'[' + section.name[:40] + ']'!r} is not supported;"
            f"{suggestion(section.name.lower(), Layer.KINDS)} the kinds are"
            f" {', '.join(sorted({kind.kind for kind in Layer.KINDS.values()}))}"
        )
    section.refuse("dontload", "dontloadscales")
    layer = Layer.KINDS[section.name](section, earlier)
    section.finish(LAYER_KEYS)
    if not 1 <= math.prod(layer.shape) <= MAX_LAYER_VALUES:
        raise section.error(
            f"this layer's output is {layer.shape}; the limit is 1 to {MAX_LAYER_VALUES:,} values"
        )
    for source in layer.sources:
        if source != INPUT and isinstance(earlier.layers[source], Head):
            raise section.error(
                f"this layer reads the output of the head at layer {source}, which is not"
                " supported; is a [route] missing or off by one?"
            )
    return layer


def _check_heads(network: Network, sections: Sequence[Section]) -> None:
    heads = network.heads
    if not heads:
        raise YoloTrtError(
            f"{sections[0].path}: has no [yolo], [Gaussian_yolo] or [region] layer, so it is not a"
            " detection model"
        )
    first = heads[0]
    for head in heads:
        section = sections[head.index + 1]
        if head.classes != first.classes:
            raise section.error(
                f"classes={head.classes} here, but {first.classes} in the head at line"
                f" {first.line}; all heads need the same",
                "classes",
            )
        if head.decoding("alexeyab") != first.decoding("alexeyab"):
            raise section.error(
                f"this head is of another kind than the one at line {first.line} (section,"
                " new_coords or softmax), which is not supported"
            )
