"""The CUDA source of the preprocessing and postprocessing kernels around one engine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from yolotrt.darknet.spec import Spec
from yolotrt.runtimes.gpu.preprocessing import Preprocessing, macros
from yolotrt.vision.letterbox import FILL

DETAILS = "engine.json"
WEIGHTS = "kernels.weights"
"""The parts that go with an engine's plans."""

_C_TYPES = {"float32": "float", "float16": "half", "int8": "signed char"}


def plan_name(batch: int) -> str:
    return f"{batch}.plan"


class Binding(NamedTuple):
    """An input or output of an engine."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """Batch, channels with any padding, height and width."""
    channels_last: bool

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Postprocessing(NamedTuple):
    """What the kernels after the engine have left to compute."""

    activation: str = "x"
    weights: Sequence[int] = ()
    """The byte at which each head's convolution begins, unless the engine has them."""


def _screened_cells(batch: int) -> int:
    """By a block. A small batch needs more blocks to fill the GPU."""
    return 8 if batch < 4 else 32


def screening_blocks(spec: Spec, batch: int) -> list[int]:
    return [-(-head.width * head.height // _screened_cells(batch)) for head in spec.heads]


def source(
    spec: Spec,
    preprocessing: Preprocessing,
    postprocessing: Postprocessing,
    input: Binding,
    heads: Sequence[Binding],
) -> str:
    table, first_row, first_block = [], 0, 0
    starts = postprocessing.weights or [0] * len(heads)
    for head, binding, blocks, start in zip(
        spec.heads, heads, screening_blocks(spec, input.shape[0]), starts, strict=True
    ):
        shape = (len(head.anchors), head.width * head.height, binding.shape[1])
        form = (binding.dtype == np.float16, binding.channels_last)
        table.append((first_row, first_block, *shape, *form, start // 4))
        first_row, first_block = first_row + head.rows, first_block + blocks
    constants = macros(
        WIDTH=spec.width,
        HEIGHT=spec.height,
        CHANNELS=spec.channels,
        FILL=FILL,
        OPENCV_RESIZE=spec.resize == "opencv",
        BATCH=input.shape[0],
        CHANNELS_LAST=input.channels_last,
        HEADS=len(table),
        HEAD_TABLE=table,
        ROWS=spec.rows,
        ROW_LENGTH=spec.row_length,
        OBJECTNESS=spec.objectness,
        SCREENED_CELLS=_screened_cells(input.shape[0]),
        SPARSE_HEAD=bool(postprocessing.weights),
        ANCHORS=max(len(head.anchors) for head in spec.heads),
        DEPTH=max(binding.shape[1] for binding in heads),
    )
    files = resources.files(__package__)
    return "\n".join(
        [
            *constants,
            f"#define HEAD_ACTIVATION {postprocessing.activation}",
            "typedef unsigned short half;",
            f"typedef {_C_TYPES[input.dtype.name]} Value;",
            preprocessing.definitions,
            *(
                files.joinpath(n).read_text("utf-8")
                for n in ("common.cu", preprocessing.file, "candidates.cu")
            ),
        ]
    )
