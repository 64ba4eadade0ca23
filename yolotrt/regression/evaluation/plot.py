"""The precision-recall plot."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from yolotrt import files
from yolotrt.errors import YoloTrtError, require
from yolotrt.overwrite import Kind
from yolotrt.regression.evaluation.coco_metric import EXTRA
from yolotrt.regression.evaluation.result import Evaluation
from yolotrt.text import printable

_MARK = "yolotrt precision-recall plot"
_MARKING: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": _MARK}},
    "svg": {"metadata": {"Creator": _MARK}},
    "pdf": {"metadata": {"Creator": _MARK}},
    "jpg": {"pil_kwargs": {"comment": _MARK}},
    "jpeg": {"pil_kwargs": {"comment": _MARK}},
}
_LARGEST = 64 << 20
_NAMED_CLASSES = 10

PLOT = Kind(
    "a plot of yolotrt",
    lambda path: path.stat().st_size < _LARGEST and _MARK.encode() in path.read_bytes(),
)


def plot_format(path: files.PathLike) -> str:
    """The format that this file name asks for, once it is clear that it can be drawn."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in _MARKING:
        raise YoloTrtError(f"{path}: is no name for a plot; end it in .png, .svg, .pdf or .jpg")
    require("matplotlib", EXTRA)
    return kind


def save_plot(result: Evaluation, path: files.PathLike) -> None:
    """Draw each class's curve at IoU 0.5 and their mean, naming the classes with most objects.

    Args:
        result: What `evaluate` gave.
        path: A .png, .svg, .pdf or .jpg file. It is replaced if it exists.

    Example:
        save_plot(evaluate(detector, "obj.data"), "curves.png")
    """
    kind = plot_format(path)
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    ranked = sorted(result.classes, key=lambda one: -one.objects)
    mean = np.mean([one.precision for one in ranked], axis=0)
    recall = np.linspace(0, 1, len(mean))

    lines = axes.step(recall, mean, color="black", linewidth=2.5, zorder=3)
    keys = [f"mean: {result.ap50:.1%}"]
    for one in ranked[:_NAMED_CLASSES]:
        lines += axes.step(recall, one.precision, linewidth=1.2)
        keys.append(f"{printable(one.name)[:30]}: {one.ap50:.1%} ({one.objects:,})")
    if others := [one.precision for one in ranked[_NAMED_CLASSES:]]:
        lines += axes.step(recall, np.transpose(others), color="0.8", linewidth=0.7, zorder=1)[:1]
        keys.append(f"{len(others)} more")

    axes.set(xlabel="Recall", ylabel="Precision at IoU 0.5", xlim=(0, 1.01), ylim=(-0.01, 1.02))
    axes.grid(color="0.93")
    axes.set_axisbelow(True)
    title = figure.suptitle(f"{printable(result.detector)}\n{result.scope}", fontsize=10)
    legend = axes.legend(
        lines, [""] * len(lines), title="AP50 (objects)", loc="upper left", bbox_to_anchor=(1, 1)
    )
    # Names are set as plain text: matplotlib would hide "_name" and typeset "$name$".
    title.set_parse_math(False)
    for text, key in zip(legend.get_texts(), keys, strict=True):
        text.set(text=key, parse_math=False)
    with files.writing(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=kind, **_MARKING[kind])
