"""A cfg as a typed network with inferred shapes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

from yolotrt.darknet import unsupported
from yolotrt.darknet.cfg import Section, quoted, read_sections, suggestion
from yolotrt.darknet.layers import INPUT, Earlier, Head, Layer, Shape
from yolotrt.darknet.training_keys import TRAINING_KEYS
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike

MAX_SIDE = 8192
MAX_PARAMETERS = 500_000_000
MAX_LINKS = 16_384
MAX_LAYER_VALUES = 1 << 30

Size = int | str | tuple[int, int]


@dataclass(frozen=True)
class Network:
    input: Shape
    layers: tuple[Layer, ...]
    letter_box: bool
    forks: Mapping[str, str]
    """For each fork that the network cannot run without: where, and what needs it."""

    @cached_property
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
        return list(self._readers.get(index, ()))

    @cached_property
    def _readers(self) -> dict[int, list[Layer]]:
        readers: dict[int, list[Layer]] = {}
        for layer in self.layers:
            for source in set(layer.sources):
                readers.setdefault(source, []).append(layer)
        return readers


def count_parameters(layer: Layer, fork: str = "alexeyab") -> int:
    return sum(map(math.prod, layer.arrays(fork).values()))


def parse_size(size: Size) -> tuple[int, int]:
    """Width and height from 608, "608", "544x288" or (544, 288)."""
    if isinstance(size, tuple | list) and all(isinstance(side, Integral) for side in size):
        size = "x".join(map(str, size))
    match = re.fullmatch(r"([0-9]{1,9})(?:\s*[xX×]\s*([0-9]{1,9}))?", str(size).strip())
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
    _check_kinds(sections)
    if sides is None:
        return _assemble(sections, None)
    try:
        return _assemble(sections, sides)
    except YoloTrtError as error:
        own = _assemble(sections, None)  # raises if the size is not to blame
        stride = max(round(own.input.width / head.shape.width) for head in own.heads) or 1
        width, height = (max(round(side / stride), 1) * stride for side in sides)
        try:
            _assemble(sections, (width, height))
        except YoloTrtError:
            raise error from None
        raise YoloTrtError(
            f"{path}: its strides do not allow the size {sides[0]}x{sides[1]}; use multiples of"
            f" {stride}, such as {width}x{height}"
        ) from error


def _check_kinds(sections: Sequence[Section]) -> None:
    for section in sections[1:]:
        name = section.name
        if name in unsupported.LAYERS:
            raise section.error(unsupported.refusal(f"[{name}]", unsupported.LAYERS[name]))
        if name not in Layer.KINDS:
            raise section.error(
                f"unknown layer {quoted(f'[{name}]')};{suggestion(name.lower(), Layer.KINDS)} the"
                f" kinds are {', '.join(sorted({kind.kind for kind in Layer.KINDS.values()}))}"
            )


def _assemble(sections: Sequence[Section], sides: tuple[int, int] | None) -> Network:
    net, *rest = sections
    net.finish({*TRAINING_KEYS, "width", "height", "channels", "letter_box"})
    width, height = sides or (net.integer(key, 0, 1, MAX_SIDE) for key in ("width", "height"))
    channels = net.integer("channels", 0, 1)
    if channels not in (1, 3):
        raise net.error(f"channels={channels} is not supported; pictures have 1 or 3", "channels")
    letter_box = net.flag("letter_box")

    layers: list[Layer] = []
    earlier = Earlier(Shape(channels, height, width), layers)
    forks: dict[str, str] = {}
    parameters = links = 0
    for section in rest:
        section.forks.clear()
        layer = _read_layer(section, earlier)
        parameters += layer.constants()
        links += len(layer.sources)
        for count, limit, noun in (
            (parameters, MAX_PARAMETERS, "parameters"),
            (links, MAX_LINKS, "links between layers"),
        ):
            if count > limit:
                raise section.error(
                    f"here the network passes the limit of {limit:,} {noun}; use a smaller one"
                )
        layers.append(layer)
        forks = section.forks | forks
    network = Network(earlier.input, tuple(layers), letter_box, forks)
    _check_heads(network, sections)
    return network


def _read_layer(section: Section, earlier: Earlier) -> Layer:
    section.refuse("dontload", "dontloadscales")
    layer = Layer.KINDS[section.name](section, earlier)
    section.finish(TRAINING_KEYS)
    if not 1 <= math.prod(layer.shape) <= MAX_LAYER_VALUES:
        raise section.error(
            f"this layer's output is {layer.shape}, and the limit is 1 to {MAX_LAYER_VALUES:,}"
            " values; use another network size"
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
            " detection model; give the cfg of one"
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
                " new_coords or softmax), which is not supported; make them alike"
            )
