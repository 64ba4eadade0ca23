"""Layers that pass on or combine the outputs of earlier ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from yolotrt.darknet.activations import read_activation
from yolotrt.darknet.cfg import Section
from yolotrt.darknet.layers.base import Earlier, Layer, Parameters, Shape
from yolotrt.darknet.ops import Array, Ops, Tensor

_SIZE_HINT = "check the layer numbers, and that the strides divide the network's width and height"


class Dropout(Layer, names=("dropout", "empty", "silence")):
    def read(self, section: Section, earlier: Earlier) -> None:
        section.needs("alexeyab", when=section.name != "dropout")


class Activation(Layer, names=("activation",)):
    def read(self, section: Section, earlier: Earlier) -> None:
        self.activation = read_activation(section, "linear")


class Route(Layer, names=("route",)):
    def read(self, section: Section, earlier: Earlier) -> None:
        self.sources = earlier.references(section, "layers")
        self.groups = section.integer("groups", 1, 1)
        self.group = section.integer("group_id", 0, 0, self.groups - 1)
        section.needs("alexeyab", "groups", when=self.groups > 1)
        shapes = [earlier.shape(source) for source in self.sources]
        for source, shape in zip(self.sources, shapes, strict=True):
            if shape[1:] != shapes[0][1:]:
                section.misfit(
                    f"[route] joins unequal sizes: layer {self.sources[0]} is {shapes[0]} and"
                    f" layer {source} is {shape}; {_SIZE_HINT}",
                    "layers",
                )
            if shape.channels % self.groups:
                section.misfit(
                    f"groups={self.groups} does not divide layer {source}'s {shape.channels}"
                    " channels; correct one of them",
                    "groups",
                )
        self.widths = [shape.channels // self.groups for shape in shapes]
        self.shape = shapes[0]._replace(channels=sum(self.widths))

    def compute(self, ops: Ops, inputs: Sequence[Tensor], parameters: Parameters) -> Tensor:
        if self.groups > 1:
            inputs = [
                ops.slice(x, 0, self.group * width, (self.group + 1) * width)
                for x, width in zip(inputs, self.widths, strict=True)
            ]
        return ops.concat(inputs)


class Shortcut(Layer, names=("shortcut",)):
    """Adds earlier layers to the previous one, on the channels and cells that they share."""

    def read(self, section: Section, earlier: Earlier) -> None:
        others = earlier.references(section, "from")
        self.sources += others
        self.shapes = [earlier.shape(source) for source in others]
        self.activation = read_activation(section, "linear")
        self.alpha, self.beta = section.number("alpha", 1.0), section.number("beta", 1.0)
        kinds = {"none": 0, "per_feature": 1, "per_layer": 1, "per_channel": self.shape.channels}
        self.mix_length = kinds[section.choice("weights_type", kinds, "none")]
        choices = ("none", "relu", "avg_relu", "softmax")
        self.normalization = section.choice("weights_normalization", choices, "none")
        if self.mix_length and self.normalization == "none":
            section.misfit(
                "weights_type needs weights_normalization=relu or softmax", "weights_type"
            )
        section.needs("alexeyab", "from", when=len(others) > 1)
        section.needs("alexeyab", "weights_type", when=self.mix_length)
        section.needs("pjreddie", "alpha", when=self.alpha != 1)
        section.needs("pjreddie", "beta", when=self.beta != 1)
        for source, shape in zip(others, self.shapes, strict=True):
            if shape[1:] != self.shape[1:]:
                section.needs("pjreddie", "from")
                sides = list(zip(shape[1:], self.shape[1:], strict=True))
                if len({(theirs // ours, ours // theirs) for theirs, ours in sides}) > 1:
                    section.misfit(
                        f"[shortcut] adds unequal sizes: layer {source} is {shape} and the"
                        f" previous one is {self.shape}; {_SIZE_HINT}",
                        "from",
                    )

    def arrays(self, fork: str = "alexeyab") -> dict[str, tuple[int, ...]]:
        return {"mix": (len(self.sources), self.mix_length)} if self.mix_length else {}

    def compute(self, ops: Ops, inputs: Sequence[Tensor], parameters: Parameters) -> Tensor:
        total, *others = inputs
        mix = self._mix(parameters)
        total = _times(ops, total, mix[0])
        for x, shape, factor in zip(others, self.shapes, mix[1:], strict=True):
            shared = min(shape.channels, self.shape.channels)
            x = ops.slice(x, 0, 0, shared) if shape.channels > shared else x
            x, touched = self._align(ops, x, shape)
            rest = []
            if shared < self.shape.channels:
                rest = [ops.slice(total, 0, shared, self.shape.channels)]
                total = ops.slice(total, 0, 0, shared)
            if self.alpha != 1:
                total = _times(ops, total, 1 + touched * (self.alpha - 1))
            x = _times(ops, x, factor[:shared] * touched * self.beta)
            total = ops.concat([ops.apply("Add", total, x), *rest])
        return self.activate(ops, total)

    def _mix(self, parameters: Parameters) -> Array:
        """Each source's factor, for all its channels or for each."""
        if not self.mix_length:
            return np.ones((len(self.sources), 1, 1, 1), np.float32)
        mix = parameters.arrays[self.index]["mix"][..., None, None]
        softmax = self.normalization == "softmax"
        mix = np.exp(mix - mix.max(axis=0)) if softmax else np.maximum(mix, 0.001)
        return np.asarray(mix / (mix.sum(axis=0) + 1e-4), np.float32)

    def _align(self, ops: Ops, x: Tensor, shape: Shape) -> tuple[Tensor, Array]:
        """A source brought to this layer's size, and a mask of the cells that it adds to."""
        _, height, width = self.shape
        step, spread = shape.width // width, width // shape.width
        if shape[1:] == (height, width):
            return x, np.ones((1, 1), np.float32)
        if step:
            x = ops.pool(x, "Max", 1, (step, step))
            return ops.slice(ops.slice(x, 1, 0, height), 2, 0, width), np.ones((1, 1), np.float32)
        covered = (shape.height * spread, shape.width * spread)
        touched = np.zeros((height, width), np.float32)
        touched[: covered[0] : spread, : covered[1] : spread] = 1
        return ops.pad(ops.upsample(x, spread), (height - covered[0], width - covered[1])), touched


def _times(ops: Ops, x: Tensor, factor: Array) -> Tensor:
    return x if (factor == 1).all() else ops.apply("Mul", x, factor)


class _Product(Layer):
    """An earlier layer times the previous one."""

    def read_factors(self, section: Section, earlier: Earlier) -> None:
        section.needs("alexeyab")
        source = earlier.references(section, "from")[0]
        self.sources += (source,)
        self.shape = earlier.shape(source)
        self.activation = read_activation(section, "linear")

    def expect(self, section: Section, previous: Shape) -> None:
        if self.input != previous:
            section.misfit(
                f"[{section.name}] of the {self.shape} layer {self.sources[1]} needs a previous"
                f" layer of {previous}, not {self.input}; check the layer number",
                "from",
            )

    def compute(self, ops: Ops, inputs: Sequence[Tensor], parameters: Parameters) -> Tensor:
        return self.activate(ops, ops.apply("Mul", inputs[1], inputs[0]))


class ScaleChannels(_Product, names=("scale_channels",)):
    def read(self, section: Section, earlier: Earlier) -> None:
        self.read_factors(section, earlier)
        channels, height, width = self.shape
        by_cell = section.flag("scale_wh")
        self.expect(section, Shape(1, height, width) if by_cell else Shape(channels, 1, 1))


class Sam(_Product, names=("sam",)):
    def read(self, section: Section, earlier: Earlier) -> None:
        self.read_factors(section, earlier)
        self.expect(section, self.shape)
