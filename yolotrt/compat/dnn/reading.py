"""Makes a `Net` from files or from buffers."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

from yolotrt.compat.dnn.net import Net
from yolotrt.compat.opencv import opencv
from yolotrt.errors import YoloTrtError


def readNetFromDarknet(
    cfgFile: Any = None,
    darknetModel: Any = None,
    *,
    bufferCfg: Any = None,
    bufferModel: Any = None,
    **options: Any,
) -> Net:
    """Read a Darknet model.

    Args:
        cfgFile, darknetModel: The cfg and the weights, as paths, or as bytes or uint8 arrays.
        bufferCfg, bufferModel: OpenCV's names for the same two as buffers.
        options: Arguments of `Detector`, such as `precision` and `runtime`.

    Example:
        net = readNetFromDarknet("my.cfg", "my.weights", precision="fp16")
    """
    cfg = bufferCfg if cfgFile is None else cfgFile
    weights = bufferModel if darknetModel is None else darknetModel
    if cfg is None or weights is None:
        raise YoloTrtError("readNetFromDarknet needs both a cfg and its weights; give the two")
    if _is_path(cfg) and _is_path(weights):
        return Net(cfg, weights, **options)
    # The files must last as long as the net, which reads them again for each input size.
    folder = Path(tempfile.mkdtemp(prefix="yolotrt-"))
    try:
        net = Net(
            _as_file(cfg, folder / "a.cfg"), _as_file(weights, folder / "a.weights"), **options
        )
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(net, shutil.rmtree, folder, ignore_errors=True)
    return net


def readNet(model: Any, config: Any = "", framework: Any = "", **options: Any) -> Any:
    """Read a Darknet model from its weights and cfg, in either order.

    A model of another framework is left to OpenCV. `options` are arguments of `Detector`.

    Example:
        net = readNet("my.weights", "my.cfg")
    """
    if not _is_path(config):  # OpenCV's other form is (framework, weights, cfg), with buffers
        if model.lower() == "darknet":
            return readNetFromDarknet(framework, config, **options)
    else:
        model, config = os.fspath(model), os.fspath(config)
        suffixes = [Path(path).suffix.lower() for path in (model, config)]
        if suffixes[0] == ".cfg" or suffixes[1] == ".weights":
            return readNetFromDarknet(model, config or None, **options)
        if suffixes[0] == ".weights" or suffixes[1] == ".cfg" or framework.lower() == "darknet":
            return readNetFromDarknet(config or None, model, **options)
    return opencv(f"reading {model}").dnn.readNet(model, config, framework, **options)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _as_file(content: Any, path: Path) -> Any:
    if _is_path(content):
        return content
    path.write_bytes(content)
    return path
