"""Turns a network into launches of the kernels in layers.cu, and lays out their tensors."""

from __future__ import annotations

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, chain
from typing import Any, NamedTuple

from yolotrt.darknet.layers import (
    INPUT,
    Convolutional,
    Dropout,
    Head,
    Layer,
    MaxPool,
    Route,
    Shape,
    Shortcut,
    Upsample,
)
from yolotrt.darknet.model import Model
from yolotrt.darknet.network import Network
from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.base import Parts
from yolotrt.runtimes.gpu.cuda.packing import pack
from yolotrt.runtimes.gpu.kernels import DETAILS, WEIGHTS, Postprocessing, plan_name
from yolotrt.runtimes.gpu.stem import has_stem, stem

GROUP = 16
"""Channels that lie together in memory. A tensor is padded to whole groups."""


def padded(channels: int) -> int:
    return channels + -channels % GROUP


class View(NamedTuple):
    """Some channels of a buffer. From `picture` on, it is `View` in layers.cu."""

    buffer: str = ""
    picture: int = 0
    cell: int = 0
    group: int = 0
    channel: int = 0
    first: int = 0
    channels: int = 0

    @classmethod
    def whole(cls, buffer: str, shape: Shape, layout: str = "grouped") -> View:
        cells, depth = shape.height * shape.width, padded(shape.channels)
        strides = {
            "grouped": (cells * depth, GROUP, GROUP * cells, 1),
            "channels last": (cells * depth, depth, GROUP, 1),
            "planar": (cells * shape.channels, 1, GROUP * cells, cells),
        }
        return cls(buffer, *strides[layout], 0, shape.channels)

    @property
    def planar(self) -> bool:
        return self.cell == 1

    def slice(self, first: int, channels: int) -> View:
        return self._replace(first=self.first + first, channels=channels)


class Window(NamedTuple):
    size: int = 1
    stride_y: int = 1
    stride_x: int = 1
    padding: int = 0
    dilation: int = 1
    upsampling: int = 1


class Step(NamedTuple):
    """One launch. It is a convolution if it has weights."""

    views: Sequence[View]
    """The input, the shortcut and the output."""
    sides: Sequence[int]
    """The height and width of the input, then of the output."""
    window: Window = Window()
    activation: str = "linear"
    scale: float = 1.0
    weights: Sequence[int] = ()
    """The bytes of the plan at which the results of `pack` begin."""


def _lacking(layer: Layer) -> str | None:
    if isinstance(layer, Convolutional | MaxPool) and layer.blur.taps:
        return " with antialiasing"
    if isinstance(layer, MaxPool) and layer.across_channels:
        return " with maxpool_depth"
    if isinstance(layer, Upsample) and layer.stride < 0:
        return " with a negative stride"
    if isinstance(layer, Shortcut):
        if (layer.mix_length, layer.alpha, layer.beta) != (0, 1, 1):
            return " with weights"
        if [shape[1:] for shape in layer.shapes] != [layer.shape[1:]]:
            return " from several layers or another size"
    kinds = (Convolutional, MaxPool, Upsample, Shortcut, Route, Dropout, Head)
    return None if isinstance(layer, kinds) else ""


def refusal(network: Network, precision: str) -> str | None:
    """Why the runtime cannot run this network in this precision; nothing if it can."""
    remedy = "use --runtime tensorrt or cpu"
    if precision != "fp32":
        return f"the cuda runtime has only fp32, not {precision}; {remedy}"
    for layer in network.layers:
        if (option := _lacking(layer)) is not None:
            where = f"layer {layer.index}, at line {layer.line} of the cfg"
            return f"the cuda runtime has no [{layer.kind}]{option} ({where}); {remedy}"
    return None


class _Planner:
    """The steps after layer `start`, whose output is in `source`, up to the `outputs` by layer."""

    def __init__(
        self, network: Network, start: int, source: View, outputs: dict[int, View], fuse: bool
    ) -> None:
        self.steps: list[Step] = []
        self.convolutions: dict[int, Convolutional] = {}
        """By step."""
        self._network, self._fuse, self._views = network, fuse, {start: source}
        layers = [layer for layer in network.needed_for(outputs) if layer.index > start]
        self._homes = {i - 1: view for i, view in outputs.items() if fuse}
        for layer in reversed(layers):
            if isinstance(layer, Route) and len(layer.sources) > 1 and layer.groups == 1:
                for index, piece in zip(layer.sources, self._pieces(layer), strict=True):
                    ends = piece.channels % GROUP == 0 or index == layer.sources[-1]
                    if piece.first % GROUP == 0 and ends and layer.sources.count(index) == 1:
                        self._homes.setdefault(index, piece)
        if source.planar:
            self._views[start] = self._copy(source, self._home(start), network.shape(start))
        for layer in layers:
            if layer.index not in self._views:
                self._views[layer.index] = self._add(layer)
            if layer.index in outputs:
                self._copy(self._views[layer.index], outputs[layer.index], layer.shape)

    def _home(self, index: int) -> View:
        """Where a layer's output goes: straight into a route or an output that reads it, if any."""
        return self._homes.get(index) or View.whole(str(index), self._network.shape(index))

    def _pieces(self, route: Route) -> list[View]:
        firsts = accumulate(route.widths, initial=0)
        return list(map(self._home(route.index).slice, firsts, route.widths))

    def _copy(self, source: View, target: View, shape: Shape) -> View:
        if source != target:
            self.steps.append(Step((source, View(), target), 2 * shape[1:]))
        return target

    def _add(self, layer: Layer) -> View:
        x, *others = sources = [self._views[index] for index in layer.sources]
        if isinstance(layer, Route):
            parts = [
                v.slice(layer.group * n, n) for v, n in zip(sources, layer.widths, strict=True)
            ]
            if not others and (layer.groups == 1 or layer.widths[0] % GROUP == 0):
                return parts[0]
            for part, piece in zip(parts, self._pieces(layer), strict=True):
                self._copy(part, piece, layer.shape)
            return self._home(layer.index)
        if isinstance(layer, Dropout | Head):
            return x
        shortcut, output = others[0] if others else View(), self._home(layer.index)
        step = Step((), (*layer.input[1:], *layer.shape[1:]), activation=layer.activation)
        if isinstance(layer, Convolutional):
            self.convolutions[len(self.steps)] = layer
            window = Window(layer.size, *layer.stride, layer.padding, layer.dilation)
            step = step._replace(window=window)
            if fused := self._shortcut_after(layer):
                shortcut, output = self._views[fused.sources[1]], self._home(fused.index)
                self._views[fused.index] = output
        elif isinstance(layer, MaxPool):
            step = step._replace(window=Window(layer.size, *layer.stride, layer.before))
        elif isinstance(layer, Upsample):
            step = step._replace(window=Window(upsampling=layer.stride), scale=layer.scale)
        self.steps.append(step._replace(views=(x, shortcut, output)))
        return output

    def _shortcut_after(self, layer: Convolutional) -> Layer | None:
        """The shortcut that the convolution's kernel can add, if that is its only reader."""
        reader, *others = self._network.readers(layer.index) or [layer]
        fits = (
            isinstance(reader, Shortcut)
            and (reader.activation, reader.shapes) == ("linear", [layer.shape])
            and reader.sources[0] == layer.index != reader.sources[1]
        )
        return reader if self._fuse and fits and not others else None


def _allocate(steps: Sequence[Step], bound: Sequence[str]) -> dict[str, range]:
    """For each buffer, its values in a picture's share of the scratch memory, which they reuse."""
    last_use = {view.buffer: i for i, step in enumerate(steps) for view in step.views}
    places: dict[str, range] = {}
    for i, step in enumerate(steps):
        if (view := step.views[2]).buffer not in (*places, *bound):
            start = 0
            for name, taken in sorted(places.items(), key=lambda item: item[1].start):
                if last_use[name] >= i and taken.start < start + view.picture:
                    start = max(start, taken.stop)
            places[view.buffer] = range(start, start + view.picture)
    return places


def plan(model: Model, precision: str, batch: int, *, every_layer: bool = False) -> Parts:
    """The plan is the packed weights and then the batch size. Nothing depends on the GPU."""
    if reason := refusal(network := model.network, precision):
        raise YoloTrtError(f"{model.name}: {reason}")
    parameters = model.parameters
    start = 0 if has_stem(network) and not every_layer else INPUT
    # The stem kernel passes at most 32 channels of a cell through shared memory.
    layout = "channels last" if network.shape(start).channels in (16, 32) else "planar"
    source = View.whole("input", network.shape(start), layout)
    layout = "planar" if every_layer else "channels last"
    outputs = {
        layer.index: View.whole(f"layer{layer.index}", layer.shape, layout)
        for layer in (network.layers if every_layer else network.heads)
    }
    planner = _Planner(network, start, source, outputs, fuse=not every_layer)
    with ThreadPoolExecutor() as pool:
        packed = list(pool.map(lambda c: pack(c, parameters), planner.convolutions.values()))
    pieces = list(chain(*packed))
    starts = accumulate(map(len, pieces), initial=0)
    steps = planner.steps
    for number in planner.convolutions:
        steps[number] = steps[number]._replace(weights=[next(starts) for _ in range(4)])

    bindings = {}
    for index, view in ((start, source), *outputs.items()):
        _, height, width = network.shape(index)
        bindings[view.buffer] = (view.picture // (height * width), height, width), not view.planar
    places = _allocate(steps, list(bindings))
    details: dict[str, Any] = {
        "input": source.buffer,
        "outputs": [view.buffer for view in outputs.values()],
        "preprocessing": stem(network, parameters, start, None),
        "postprocessing": Postprocessing(),
        "peak": max(view.picture for step in steps for view in step.views),
        "bindings": bindings,
        "places": {name: place.start for name, place in places.items()},
        "scratch": max((place.stop for place in places.values()), default=0),
        "steps": steps,
    }
    weights = b"".join([*pieces, batch.to_bytes(4, "little")])
    return {plan_name(batch): weights, DETAILS: json.dumps(details).encode(), WEIGHTS: b""}
