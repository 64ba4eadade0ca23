"""A cfg as a typed network with inferred shapes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

from yolotrt.darknet import unsupported
from yolotrt.darknet.cfg import Section, quoted, read_sections, some
from yolotrt.darknet.layers import INPUT, Convolutional, Dropout, Earlier, Head, Layer, Shape
from yolotrt.darknet.spelling import safe_suggestion
from yolotrt.errors import Faults, YoloTrtError
from yolotrt.files import PathLike

MAX_SIDE = 8192
MAX_PARAMETERS = 500_000_000
MAX_LINKS = 16_384
MAX_LAYER_VALUES = 1 << 30
MAX_IGNORED = 5000
MAX_FAULTS = 30
"""How many are spelt out."""

Size = int | str | tuple[int, int]


@dataclass(frozen=True)
class Network:
    input: Shape
    layers: tuple[Layer, ...]
    letter_box: bool
    forks: Mapping[str, str]
    """For each fork that the network cannot run without: where, and what needs it."""
    ignored: Mapping[int, str]
    """By line, the keys and stray words that Darknet does not read where they stand."""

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


def _assemble(sections: Sequence[Section], sides: tuple[int, int] | None) -> Network:
    """The network, or all the faults of its sections at once."""
    net, *rest = (section.unread() for section in sections)
    layers: list[Layer] = []
    earlier, letter_box = Earlier(_read_input(net, sides), layers), net.flag("letter_box")
    forks: dict[str, str] = {}
    parameters = links = 0
    for section in rest:
        layer = _read_layer(section, earlier)
        parameters += layer.constants()
        links += len(layer.sources)
        for count, limit, noun in (
            (parameters, MAX_PARAMETERS, "parameters"),
            (links, MAX_LINKS, "links between layers"),
        ):
            if count > limit:
                raise YoloTrtError(
                    f"{section.path}:{section.line}: here the network passes the limit of"
                    f" {limit:,} {noun}; use a smaller one"
                )
        layers.append(layer)
        forks = section.forks | forks
    ignored = _ignored([net, *(section for section in rest if section.name in Layer.KINDS)])
    network = Network(earlier.input, tuple(layers), letter_box, forks, ignored)
    _check_heads(network.heads, rest)
    if faults := _faults(net, rest, layers):
        raise Faults(_report(net.path, faults))
    if not network.heads:
        raise YoloTrtError(
            f"{net.path}: has no [yolo], [Gaussian_yolo] or [region] layer, so it is not a"
            " detection model; give the cfg of one"
        )
    return network


def _read_input(net: Section, sides: tuple[int, int] | None) -> Shape:
    net.asked |= {"width", "height"}
    width, height = sides or (net.integer(key, 0, 1, MAX_SIDE) for key in ("width", "height"))
    channels = net.integer("channels", 0, 1)
    if channels not in (1, 3):
        net.fault(f"channels={channels} is not supported; pictures have 1 or 3", "channels")
    return Shape(min(channels, 3), height, width)


def _read_layer(section: Section, earlier: Earlier) -> Layer:
    """A section that cannot be read gives a layer that does nothing, so that reading goes on."""
    name = section.name
    if name in unsupported.LAYERS:
        section.fault(unsupported.refusal(f"[{name}]", unsupported.LAYERS[name]))
    elif name.startswith("["):
        section.fault(f"found {quoted(name)} in place of key=value or a [section]; end it with ]")
    elif name not in Layer.KINDS:
        section.fault(
            f"unknown layer {quoted(f'[{name}]')};{safe_suggestion(name, Layer.KINDS)} the"
            f" kinds are {', '.join(sorted({kind.kind for kind in Layer.KINDS.values()}))}"
        )
    section.refuse("dontload", "dontloadscales")
    layer = Layer.KINDS.get(name, Dropout)(section, earlier)
    if not 1 <= math.prod(layer.shape) <= MAX_LAYER_VALUES:
        section.misfit(
            f"this layer's output is {layer.shape}, and the limit is 1 to {MAX_LAYER_VALUES:,}"
            " values; use another network size"
        )
        layer.shape = layer.input
    for source in layer.sources:
        if source != INPUT and isinstance(earlier.layers[source], Head):
            section.misfit(
                f"this layer reads the output of the head at layer {source}, which is not"
                " supported; is a [route] missing or off by one?"
            )
    return layer


def _ignored(sections: Sequence[Section]) -> dict[int, str]:
    unknown = {line: text for section in sections for line, text in section.unknown().items()}
    if len(unknown) > MAX_IGNORED:
        raise YoloTrtError(
            f"{sections[0].path}: is over the limit of {MAX_IGNORED:,} lines that Darknet does not"
            " read; remove them, or put # before them"
        )
    for section in sections:
        section.check_spelling(Layer.KINDS)
    return unknown


def _check_heads(heads: Sequence[Head], sections: Sequence[Section]) -> None:
    sound = [
        head for head in heads if not (sections[head.index].unsure or sections[head.index].misfits)
    ]
    for head in sound:
        section, first = sections[head.index], sound[0]
        if head.classes != first.classes:
            section.misfit(
                f"classes={head.classes} here, but {first.classes} in the head at line"
                f" {first.line}; all heads need the same",
                "classes",
            )
        if head.decoding("alexeyab") != first.decoding("alexeyab"):
            section.misfit(
                f"this head is of another kind than the one at line {first.line} (section,"
                " new_coords or softmax), which is not supported; make them alike"
            )


def _faults(net: Section, sections: Sequence[Section], layers: Sequence[Layer]) -> dict[int, str]:
    """By line, every fault, and the misfits that no other fault can have caused."""
    faults = net.faults | ({} if net.unsure else net.misfits)
    sizes_known = channels_known = not (net.unsure or net.misfits)
    for section, layer in zip(sections, layers, strict=True):
        is_head = isinstance(layer, Head)
        if (channels_known if is_head else sizes_known) and not section.unsure:
            faults |= section.misfits
        faults |= section.faults
        sizes_known &= is_head or not (section.unsure or section.misfits)
        channels_known = sizes_known or (isinstance(layer, Convolutional) and not section.unsure)
    return faults


def _report(path: PathLike, faults: Mapping[int, str]) -> list[str]:
    """One line a fault. A fault that is made many times takes one line too."""
    places: dict[str, list[int]] = {}
    for line, message in sorted(faults.items()):
        places.setdefault(message, []).append(line)
    report = []
    for message, (first, *others) in places.items():
        also = f" (also at line{'s' * (len(others) > 1)} {some(others)})" if others else ""
        report.append(f"{path}:{first}: {message}{also}")
    if len(report) > MAX_FAULTS:
        report[MAX_FAULTS:] = [f"{path}: has {len(report) - MAX_FAULTS:,} more faults"]
    return report
