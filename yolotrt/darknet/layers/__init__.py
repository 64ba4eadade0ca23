"""One class a layer kind."""

from yolotrt.darknet.layers.base import INPUT, Earlier, Layer, Parameters, Shape
from yolotrt.darknet.layers.convolution import Convolutional
from yolotrt.darknet.layers.heads import Head
from yolotrt.darknet.layers.merging import Dropout, Route, Shortcut
from yolotrt.darknet.layers.sampling import MaxPool, Upsample

__all__ = [
    "INPUT",
    "Convolutional",
    "Dropout",
    "Earlier",
    "Head",
    "Layer",
    "MaxPool",
    "Parameters",
    "Route",
    "Shape",
    "Shortcut",
    "Upsample",
]
