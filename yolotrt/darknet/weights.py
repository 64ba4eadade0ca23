"""The weights file: its header, its exact length and its arrays."""

from __future__ import annotations

import itertools
import math
import os
import shlex
import struct
from dataclasses import dataclass

import numpy as np

from yolotrt.darknet.layers import Convolutional
from yolotrt.darknet.network import Network, count_parameters
from yolotrt.darknet.ops import Array
from yolotrt.darknet.variants import VARIANTS, Variant
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, reading

ALEXEYAB_VERSION = (0, 2, 5)

_LARGEST = 1e16
"""Up to this, a kernel with its batch norm folded in cannot overflow float32."""
_SMALLEST = np.finfo(np.float32).smallest_normal
"""Darknet is built with -Ofast, under which the processor takes anything smaller for zero."""
_DIVERGED = "training diverged, or the file is damaged or for another cfg; use an earlier one"


@dataclass(frozen=True)
class Header:
    version: tuple[int, int, int]
    length: int
    file_length: int


def read_header(path: PathLike) -> Header:
    with reading(path) as file:
        start, file_length = file.read(256), os.fstat(file.fileno()).st_size
    if start.startswith(b"version https://git-lfs"):
        raise YoloTrtError(f"{path}: is a Git LFS pointer, not weights; run: git lfs pull")
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise YoloTrtError(f"{path}: is an HTML page, not weights; download the file again")
    if len(start) < 20:
        raise YoloTrtError(f"{path}: has only {len(start)} bytes; copy or download it again")
    major, minor, revision = struct.unpack_from("<3i", start)
    if not all(0 <= part < 1 << 16 for part in (major, minor, revision)):
        raise YoloTrtError(f"{path}: does not start as Darknet weights do; give a .weights file")
    return Header((major, minor, revision), 20 if 10 * major + minor >= 2 else 16, file_length)


def check_length(path: PathLike, header: Header, network: Network, fork: str) -> None:
    """Fail, with the likeliest cause, unless the file is exactly as long as the network needs."""
    counts = (count_parameters(layer, fork) for layer in network.layers)
    ends = [header.length + 4 * total for total in itertools.accumulate(counts)]
    surplus = header.file_length - ends[-1]
    if not surplus:
        return
    if header.length == 16 and surplus == 4:
        cause = (
            f"its header is version {'.'.join(map(str, header.version))} in 20 bytes, as PyTorch"
            " ports write it, but Darknet takes that version to have 16 and so reads every weight"
            " shifted; make it version 0.2 by setting its fifth byte to 2:"
            f" printf '\\2' | dd of={shlex.quote(os.fspath(path))} bs=1 seek=4 conv=notrunc"
        )
    elif classes := _classes_that_fit(network, surplus):
        cause = (
            f"that fits classes={classes}, not {network.heads[0].classes}; set classes, and"
            " filters before each head, as they were in training"
        )
    elif header.file_length in ends:
        cause = (
            f"it holds only layers 0 to {ends.index(header.file_length)}, as a backbone for"
            " training does; use the weights that training wrote"
        )
    elif surplus < 0:
        cause = "it is cut short or for another model; fetch it again, or use its own cfg"
    else:
        cause = "it is for another model; use the cfg that it was trained with"
    raise YoloTrtError(
        f"{path}: has {header.file_length:,} bytes where the cfg needs {ends[-1]:,}: {cause}"
    )


def _classes_that_fit(network: Network, surplus: int) -> int | None:
    class_bytes = 0
    for head in network.heads:
        last = network.layers[head.index - 1]
        if isinstance(last, Convolutional):
            class_bytes += 4 * len(head.anchors) * count_parameters(last) // last.shape.channels
    if not class_bytes or surplus % class_bytes:
        return None
    return max(network.heads[0].classes + surplus // class_bytes, 0)


def read_arrays(path: PathLike, network: Network, variant: Variant) -> list[dict[str, Array]]:
    """Each layer's arrays, all finite."""
    header = read_header(path)
    check_length(path, header, network, variant.fork)
    with reading(path) as file:
        values = np.fromfile(file, "<f4", offset=header.length)
    if header.length + values.nbytes != header.file_length:
        raise YoloTrtError(f"{path}: changed while it was being read; try again")
    layers = []
    for layer in network.layers:
        arrays = {}
        for name, shape in layer.arrays(variant.fork).items():
            array, values = np.split(values, [math.prod(shape)])
            if fault := _fault(name, array):
                raise YoloTrtError(
                    f"{path}: layer {layer.index} [{layer.kind}] has {fault} values in its {name};"
                    f" {_DIVERGED}"
                )
            if name == "variance":
                _check_variance(f"{path}: layer {layer.index} [{layer.kind}]", array, variant)
            arrays[name] = array.reshape(shape)
        layers.append(arrays)
    return layers


def _fault(name: str, array: Array) -> str | None:
    low, high = float(array.min()), float(array.max())
    if not math.isfinite(high - low):
        return "NaN or infinite"
    return "absurdly large" if name != "variance" and max(-low, high) > _LARGEST else None


def _check_variance(layer: str, variance: Array, variant: Variant) -> None:
    """A dead channel's variance can end just below zero, which most Darknets' epsilon covers."""
    variance[np.abs(variance) < _SMALLEST] = 0
    low = float(variance.min())
    if low < 0 and low + variant.variance_epsilon <= 0:
        others = [
            other.name
            for other in VARIANTS.values()
            if other.fork == variant.fork and low + other.variance_epsilon > 0
        ]
        remedy = f"use --darknet {others[0]}" if others else _DIVERGED
        raise YoloTrtError(
            f"{layer} has negative values in its variance; {variant.name}'s Darknet gives NaN for"
            f" {low:.2g}; {remedy}"
        )
