"""The layers as OpenCV names and numbers them, which is how programs find the outputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from yolotrt.darknet import layers
from yolotrt.darknet.cfg import read_sections
from yolotrt.darknet.layers.convolution import Convolutional
from yolotrt.darknet.layers.merging import Route
from yolotrt.darknet.model import Model

_KINDS = {
    "convolutional": ("conv", "Convolution"),
    "maxpool": ("pool", "Pooling"),
    "avgpool": ("avgpool", "Pooling"),
    "shortcut": ("shortcut", "Eltwise"),
    "scale_channels": ("scale_channels", "Scale"),
    "sam": ("sam", "Eltwise"),
    "upsample": ("upsample", "Resize"),
    "reorg": ("reorg", "Reorg"),
    "dropout": ("identity", "Identity"),
}
_ACTIVATIONS = {"leaky": "ReLU", "relu": "ReLU", "logistic": "Sigmoid", "tanh": "TanH"}


@dataclass
class Layer:
    name: str
    type: str

    def outputNameToIndex(self, outputName: str) -> int:
        """Always -1. OpenCV's sample asks the input layer whether the model is an R-CNN."""
        return -1


@dataclass
class Region(Layer):
    """A head, with the keys that OpenCV reads from its section and Darknet does not."""

    head: int
    thresh: float
    """A class's score is set to 0 unless it is above this."""
    nms_threshold: float
    """The IoU for NMS within this head, or 0 for none."""


def opencv_layers(model: Model) -> list[Layer]:
    """The input layer and then the network's, so that a layer's place is its id."""
    sections, heads = read_sections(model.cfg)[1:], model.network.heads
    named = [Layer("_input", "")]
    for layer, section in zip(model.network.layers, sections, strict=True):
        if layer not in heads:
            named += _parts(layer)
            continue
        if layer.kind == "region":
            name, thresh, nms = "detection_out", section.number("thresh", 0.001), 0.4
        else:
            name, thresh = f"yolo_{layer.index}", section.number("thresh", 0.2)
            nms = section.number("nms_threshold", 0.0)
        named.append(Layer(f"permute_{layer.index}", "Permute"))
        named.append(Region(name, "Region", heads.index(layer), thresh, nms))
    return named


def _parts(layer: layers.Layer) -> Iterator[Layer]:
    """The layers that OpenCV makes of one section."""
    number = layer.index
    if not isinstance(layer, Route):
        prefix, kind = _KINDS.get(layer.kind, (layer.kind, layer.kind))
        yield Layer(f"{prefix}_{number}", kind)
    else:
        if layer.groups > 1:
            yield from (Layer(f"slice_{number}", "Slice") for _ in layer.sources)
        if len(layer.sources) > 1:
            yield Layer(f"concat_{number}", "Concat")
        elif layer.groups == 1:
            yield Layer(f"identity_{number}", "Identity")
    if isinstance(layer, Convolutional) and layer.normalized:
        yield Layer(f"bn_{number}", "BatchNorm")
    if (activation := layer.activation) != "linear":  # OpenCV gives it the next section's number
        yield Layer(f"{activation}_{number + 1}", _ACTIVATIONS.get(activation, activation.title()))
