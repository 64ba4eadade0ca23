"""A side made of arrays and results that the user saved from a pipeline of their own."""

from __future__ import annotations

import logging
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
from yolotrt.regression.deployments.base import Result
from yolotrt.regression.deployments.saved import as_result
from yolotrt.regression.formats import read_results
from yolotrt.regression.formats.label_folder import text_files
from yolotrt.regression.formats.pairing import pair_by_name
from yolotrt.regression.golden import detections_from
from yolotrt.text import counted
from yolotrt.vision.pictures import Pixels, read_picture

SUFFIXES = (".npy", ".npz")

_LAYER_NAME = re.compile(r"(?:layer[_-]?)?(\d{1,6})(?:_.*)?")

log = logging.getLogger("yolotrt")


class DumpSide(Side):
    """Decoded pixels, a network input, heads, numbered layers or final detections.

    `rest` computes what follows, to show what a difference does to the detections. `results` is a
    file or folder with the final detections for `picture`, in a format that `verify` reads.
    """

    def __init__(
        self, paths: Sequence[Path], picture: Path, rest: YoloTrtSide, results: Path | None = None
    ) -> None:
        self.model, self.rest = rest.model, rest
        self.label = ", ".join(path.name for path in (*paths, results) if path)
        self.pixels: Pixels | None = None
        self.input: Tensor | None = None
        self.outputs: dict[int, Tensor] = {}
        pixels = read_picture(picture, grey=self.model.spec.channels == 1)
        self.files = tuple(file for path in paths for file in _files(path))
        arrays = [entry for file in self.files for entry in _load(file)]
        if paths and not arrays:
            raise YoloTrtError(f"{paths[0]}: holds no arrays; save them with numpy.save")
        if results:
            self.saved = _read_saved(results, picture, pixels, self.model.spec.names)
            self.files += tuple(text_files(results))
        for where, name, array in arrays:
            self._place(where, name, array, pixels)
        self.precision = None if self.outputs else rest.precision
        for head in self.model.network.heads:  # a head's entry is its input
            if head.index - 1 in self.outputs:
                self.outputs.setdefault(head.index, self.outputs[head.index - 1])
        stages = {"input": self.input is not None, "layers": self.outputs, "NMS": self.saved}
        self.gives = {stage for stage, given in stages.items() if given}

    def decode(self, path: Path) -> Pixels | None:
        return self.pixels

    def run(self, pixels: Pixels, conf: float, iou: float) -> Outcome:
        layers, spec = self.outputs, self.model.spec
        if self.input is None and not layers:
            return Outcome(None, {}, None, None)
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
        if named and named[0].index in self.outputs:
            raise YoloTrtError(f"{where}: is a second array for layer {named[0].index}; give one")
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
        elif self.saved is None and _are_detections(array):
            rows = [(int(row[5]), row[4], row[:4]) for row in array.reshape(-1, 6).tolist()]
            found = detections_from(rows, self.model.spec.names, *picture.shape[1::-1])
            self.saved = Result(found)
        else:
            heads = ", ".join(str(tuple(head.shape)) for head in network.heads)
            raise YoloTrtError(
                f"{where}: has shape {array.shape}, where one picture's input is"
                f" {tuple(network.input)}, its heads are {heads}, and final detections are"
                " rows of left, top, right, bottom, score and class, once each; check --model and"
                " --size, and name any other layer's file by its number"
            )


def _are_detections(array: NDArray[Any]) -> bool:
    if array.shape[-1:] != (6,) or array.shape[:-2] not in ((), (1,)):
        return False
    classes = array[..., 5].astype(np.float64)
    return bool(((classes == classes.round()) & (np.abs(classes) < 2**31)).all())


def _read_saved(path: Path, picture: Path, pixels: Pixels, names: tuple[str, ...]) -> Result:
    """The results under the picture's name, or the only ones that there are."""
    output, whole = read_results(path, names), picture.absolute()
    entries = pair_by_name(output, [whole], path).get(whole, output.entries)
    if len(entries) > 1:
        raise YoloTrtError(
            f"{path}: has {len(entries):,} results that may be for {picture.name}; give those of"
            " this picture alone"
        )
    rows = entries[0].rows if entries else []
    return as_result(output, rows, names, *pixels.shape[1::-1])


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    listed = sorted(path.iterdir())
    arrays = [file for file in listed if file.suffix.lower() in SUFFIXES]
    if arrays and (others := [file.name for file in listed if file not in arrays]):
        count = counted(len(others), "file")
        log.warning("%s: passing over %s not from NumPy, such as %s", path, count, others[0])
    return arrays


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
