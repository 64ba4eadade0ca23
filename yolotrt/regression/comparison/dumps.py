"""A side made of arrays that the user saved from a pipeline of their own."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolotrt import files
from yolotrt.darknet.layers import Head, Layer
from yolotrt.errors import YoloTrtError
from yolotrt.regression.comparison.input_causes import is_letterboxed
from yolotrt.regression.comparison.sides import Outcome, Side, Tensor, YoloTrtSide
from yolotrt.vision.pictures import Pixels

SUFFIXES = (".npy", ".npz")

_LAYER_NAME = re.compile(r"(?:layer[_-]?)?(\d{1,6})(?:_.*)?")


class DumpSide(Side):
    """Decoded pixels, a network input, heads or numbered layers. `rest` computes what follows."""

    def __init__(self, paths: Sequence[Path], picture: Pixels, rest: YoloTrtSide) -> None:
        self.model, self.rest = rest.model, rest
        self.label = ", ".join(path.name for path in paths)
        self.pixels: Pixels | None = None
        self.input: Tensor | None = None
        self.outputs: dict[int, Tensor] = {}
        self.files = tuple(file for path in paths for file in _files(path))
        for where, name, array in (entry for file in self.files for entry in _load(file)):
            self._place(where, name, array, picture)
        if self.pixels is None and self.input is None and not self.outputs:
            raise YoloTrtError(f"{paths[0]}: holds no arrays; save them with numpy.save")
        self.precision = None if self.outputs else rest.precision
        for head in self.model.network.heads:  # a head's entry is its input
            if head.index - 1 in self.outputs:
                self.outputs.setdefault(head.index, self.outputs[head.index - 1])
        if not self.outputs:
            self.label += ", continued by yolotrt"

    def decode(self, path: Path) -> Pixels | None:
        return self.pixels

    def run(self, pixels: Pixels, conf: float, iou: float) -> Outcome:
        layers, spec = self.outputs, self.model.spec
        if self.input is None and not layers:
            return self.rest.run(pixels, conf, iou)
        if self.input is not None and np.isfinite(self.input).all():
            layers = layers or self.rest.layers(self.input)
            # The user's pipeline would undo its own way of fitting the picture, not Darknet's.
            spec = replace(spec, letterbox=is_letterboxed(pixels, spec, self.input))
        return self.rest.finish(self.input, layers, pixels, conf, iou, spec)

    def _place(self, where: str, name: str, array: NDArray[Any], picture: Pixels) -> None:
        network = self.model.network
        if array.dtype.kind not in "fiu":
            raise YoloTrtError(f"{where}: holds {array.dtype}, not numbers; save a float32 array")
        number = _LAYER_NAME.fullmatch(name)
        named = network.layers[int(number[1]) : int(number[1]) + 1] if number else ()
        free_heads = [head for head in network.heads if head.index not in self.outputs]
        for layer in (*named, *free_heads):
            if (output := _as_output(array, layer)) is not None:
                self.outputs[layer.index] = output
                return
        channels, height, width = network.input
        shapes = [(channels, height, width), (height, width, channels), (math.prod(network.input),)]
        if self.pixels is None and array.dtype == np.uint8 and array.shape == picture.shape:
            self.pixels = array
        elif self.input is None and _plain(array.shape) in map(_plain, shapes):
            # An engine takes the memory as it lies, whatever shape NumPy gave it.
            self.input = array.astype(np.float32).reshape(network.input)
        else:
            heads = ", ".join(str(tuple(head.shape)) for head in network.heads)
            raise YoloTrtError(
                f"{where}: has shape {array.shape}, where one picture's input is"
                f" {tuple(network.input)} and its heads are {heads}, once each; check --model and"
                " --size, and name any other layer's file by its number"
            )


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for file in sorted(path.iterdir()) if file.suffix.lower() in SUFFIXES]


def _load(path: Path) -> Iterator[tuple[str, str, NDArray[Any]]]:
    """Each array in a file, with where it is and its own name."""
    with files.reading(path) as opened:
        try:
            loaded = np.load(opened, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                arrays = [(str(path), path.stem, loaded)]
            else:
                arrays = [(f"{path}[{key!r}]", key, np.asarray(loaded[key])) for key in loaded]
        except Exception as error:  # a damaged header or archive raises errors of many kinds
            raise YoloTrtError(
                f"{path}: is not a whole NumPy file of plain arrays; write it with numpy.save or"
                " numpy.savez"
            ) from error
    yield from arrays


def _as_output(array: NDArray[Any], layer: Layer) -> Tensor | None:
    """The array as this layer's (C, H, W) output, if it has one of the usual layouts of that."""
    channels, height, width = layer.shape
    anchors = len(layer.anchors) if isinstance(layer, Head) else 1
    sides = (anchors, channels // anchors, height, width)
    layouts = [
        ((channels, height, width), (0, 1, 2, 3)),
        ((math.prod(sides),), (0, 1, 2, 3)),
        (sides, (0, 1, 2, 3)),
        ((height, width, channels), (2, 3, 0, 1)),
        ((height, width, *sides[:2]), (2, 3, 0, 1)),
        ((anchors, height, width, sides[1]), (0, 2, 3, 1)),
    ]
    for shape, order in layouts:
        if _plain(array.shape) == _plain(shape):
            stored = array.reshape([sides[axis] for axis in order])
            return stored.transpose(np.argsort(order)).astype(np.float32).reshape(layer.shape)
    return None


def _plain(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(side for side in shape if side != 1)
