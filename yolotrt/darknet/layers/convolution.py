"""Layers with learned filters and batch norm."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from yolotrt.darknet.activations import read_activation
from yolotrt.darknet.cfg import Section
from yolotrt.darknet.layers.base import MAX_WINDOW, Earlier, Layer, Parameters, read_stride, slide
from yolotrt.darknet.layers.blur import Blur
from yolotrt.darknet.ops import Array, Ops, Tensor
from yolotrt.darknet.variants import Variant

_NORM = ("scale", "mean", "variance")


def _fold(arrays: Mapping[str, Array], variant: Variant) -> tuple[NDArray[np.float64], Array]:
    """Batch norm as a factor and an offset."""
    variance = arrays["variance"].astype(np.float64) + variant.variance_epsilon
    factor = arrays["scale"] / (np.sqrt(variance) + variant.deviation_epsilon)
    return factor, (arrays.get("bias", 0.0) - factor * arrays["mean"]).astype(np.float32)


class Convolutional(Layer, names=("convolutional", "conv")):
    def read(self, section: Section, earlier: Earlier) -> None:
        section.refuse("xnor", "binary", "bin_output", "coordconv", "numload")
        filters = section.integer("filters", 1, 1)
        self.size = section.integer("size", 1, 1, MAX_WINDOW)
        self.groups = max(section.integer("groups", 1), 1)
        if filters % self.groups or self.input.channels % self.groups:
            section.misfit(
                f"groups={self.groups} must divide both the {self.input.channels} input channels"
                f" and the {filters} filters; correct one of them",
                "groups",
            )
        dilation = section.integer("dilation", 1, 1, MAX_WINDOW)
        self.dilation = dilation if self.size > 1 else 1
        padding = section.integer("padding", 0, 0, MAX_WINDOW)
        self.padding = (self.size // 2 if section.flag("pad") else padding) * self.dilation
        self.normalized = section.flag("batch_normalize") | section.flag("cbn")
        self.flipped = section.flag("flipped")
        self.activation = read_activation(section, "logistic")
        section.needs("alexeyab", "dilation", when=self.dilation > 1)
        section.needs("alexeyab", "cbn", when=section.flag("cbn"))

        self.blur = Blur(section, read_stride(section))
        self.stride = self.blur.stride_before
        window = self.dilation * (self.size - 1) + 1
        shape = slide(section, self.input, window, 2 * self.padding, self.stride)
        if self.dilation > 1:
            undilated = 2 * self.padding // self.dilation
            if shape != slide(section, self.input, self.size, undilated, self.stride):
                section.misfit(
                    "Darknet sizes this layer as if it had no dilation, and scrambles its output;"
                    " use an odd size with pad=1, and train again",
                    "dilation",
                )
        self.shape = self.blur.shape(section, shape._replace(channels=filters))
        self.misreported = shape[1:] != self.shape[1:]
        self.kernel_shape = (filters, self.input.channels // self.groups, self.size, self.size)
        self.owner: Convolutional = self._read_owner(section, earlier)

    def _read_owner(self, section: Section, earlier: Earlier) -> Convolutional:
        """The layer whose weights this one uses."""
        if section.entry("share_index") is None:
            return self
        section.needs("alexeyab", "share_index")
        reference = section.integer("share_index", 0, -self.index - 1)
        index = earlier.resolve(section, "share_index", reference)
        other = earlier.layers[index] if earlier.layers else None
        if not isinstance(other, Convolutional) or other.kernel_shape != self.kernel_shape:
            section.misfit(
                f"share_index needs a convolution of the same filters, size and input channels,"
                f" which layer {index} is not; check the number",
                "share_index",
            )
            return self
        return other.owner

    def arrays(self, fork: str = "alexeyab") -> dict[str, tuple[int, ...]]:
        if self.owner is not self:
            return {}
        vectors = ("bias", *_NORM) if self.normalized else ("bias",)
        return {**dict.fromkeys(vectors, self.kernel_shape[:1]), "kernel": self.kernel_shape}

    def constants(self) -> int:
        return super().constants() if self.owner is self else self.owner.constants()

    def folded(self, parameters: Parameters) -> tuple[Array, Array]:
        """The kernel and bias, with batch norm in them."""
        arrays = parameters.arrays[self.owner.index]
        kernel = arrays["kernel"]
        if self.owner.flipped:
            kernel = kernel.reshape(-1, len(kernel)).T.reshape(kernel.shape)
        if not self.owner.normalized:
            return kernel, arrays["bias"]
        factor, bias = _fold(arrays, parameters.variant)
        scaled = np.empty(kernel.shape, np.float32)
        return np.multiply(kernel, factor[:, None, None, None], scaled, casting="same_kind"), bias

    def compute(self, ops: Ops, inputs: Sequence[Tensor], parameters: Parameters) -> Tensor:
        x = ops.convolve(
            inputs[0],
            *self.folded(parameters),
            stride=self.stride,
            padding=self.padding,
            dilation=self.dilation,
            groups=self.groups,
        )
        return self.blur.apply(ops, self.activate(ops, x), self.shape.channels)


class BatchNorm(Layer, names=("batchnorm",)):
    def read(self, section: Section, earlier: Earlier) -> None:
        """It has no settings."""

    def arrays(self, fork: str = "alexeyab") -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(("bias", *_NORM) if fork == "alexeyab" else _NORM, self.shape[:1])

    def compute(self, ops: Ops, inputs: Sequence[Tensor], parameters: Parameters) -> Tensor:
        factor, offset = _fold(parameters.arrays[self.index], parameters.variant)
        scaled = ops.apply("Mul", inputs[0], factor.astype(np.float32)[:, None, None])
        return ops.apply("Add", scaled, offset[:, None, None])
