"""INT8's scales: calibrated on pictures, passed by the accuracy gate, and cached."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Scales
from yolotrt.errors import YoloTrtError
from yolotrt.quantization.calibration import Calibration, identity, is_saved
from yolotrt.quantization.pictures import sample, with_frames
from yolotrt.runtimes import cache, choose_runtime
from yolotrt.runtimes.child import call_in_child

__all__ = ["Calibration", "calibrate"]

DEFAULT_BUDGET = 1.0
METHOD_VERSION = 2
"""Raise it with every change to the split, the ranges, the gate or the placement of Q/DQ."""

_PART = "calibration.json"

log = logging.getLogger("yolotrt")


def calibrate(
    model: Model,
    given: Any,
    runtime: str = "auto",
    device: int = 0,
    budget: float | None = None,
    batches: tuple[int | None, ...] = (1,),
) -> Calibration:
    """From pictures, a calibration that loses at most `budget` points of AP50 on this runtime.

    The engine for each of `batches` is scored, where None stands for the widest batch. `given` may
    also be a saved calibration, which is taken at its word.
    """
    if budget is not None and not (isinstance(budget, float | Real) and 0 <= budget <= 100):
        raise YoloTrtError(f"budget is {budget!r}; give points of AP50 from 0 to 100, such as 1")
    if is_saved(given):
        found = Calibration.read(given, model)
        if budget is not None and found.gate.loss > budget:
            raise YoloTrtError(
                f"{given}: lost {found.gate.loss:g} points of AP50, over the budget of {budget:g};"
                " give --calibration PICTURES, or leave --budget out"
            )
    else:
        budget = DEFAULT_BUDGET if budget is None else float(budget)
        found = _from_pictures(model, given, runtime, device, budget, batches)
    log.info("%s", found)
    return found


def _from_pictures(
    model: Model,
    given: Any,
    runtime: str,
    device: int,
    budget: float,
    batches: tuple[int | None, ...],
) -> Calibration:
    """The CPU's search is cached by itself, so that every GPU and TensorRT starts from it."""
    kind, pictures = choose_runtime(runtime, device, model, "int8"), sample(given)
    pass_gate: Callable[..., Calibration] = partial(_pass_gate, model, pictures, budget)
    if kind.name != "cpu":  # calibrating loads ONNX Runtime, which can abort on a Jetson
        pass_gate = partial(call_in_child, pass_gate)
    key = {"pictures": list(pictures), "budget": budget, "method": METHOD_VERSION}
    found = _cached(model, key, "cpu", pass_gate)
    if kind.name == "cpu":
        return found
    key |= {"searched": found.to_json(), "batches": batches, **kind.target(device)}
    return _cached(
        model, key, kind.name, partial(pass_gate, found.scales, kind.name, device, batches)
    )


def _pass_gate(
    model: Model, pictures: Any, budget: float, scales: Scales | None = None, *engines: Any
) -> Calibration:
    """From `scales` on these engines, or else from freshly measured ranges on the CPU."""
    from yolotrt.quantization.gate import Engines, Gate
    from yolotrt.quantization.labelling import label
    from yolotrt.quantization.ranges import measure_ranges

    labelled = label(model, with_frames(pictures), METHOD_VERSION)
    scales = scales or Scales(measure_ranges(model, labelled.calibrating))
    return Gate(model, labelled, budget).check(scales, Engines(*engines))


def _cached(
    model: Model, key: cache.Key, runtime: str, make: Callable[[], Calibration]
) -> Calibration:
    title = f"{model.spec}, int8 calibration checked on {runtime}"
    key = {"kind": "calibration", "runtime": runtime, **identity(model), **key}
    parts = cache.cached(key, title, lambda: {_PART: make().to_json().encode()})
    return Calibration.parse(parts[_PART].decode(), title, model)
