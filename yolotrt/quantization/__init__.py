"""INT8's scales: calibrated on pictures, passed by the accuracy gate, and cached."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Scales
from yolotrt.errors import YoloTrtError
from yolotrt.quantization.calibration import Calibration, identity, is_saved
from yolotrt.quantization.pictures import Views, sample, split
from yolotrt.runtimes import cache, choose_runtime

if TYPE_CHECKING:
    from yolotrt.quantization.gate import Gate

__all__ = ["Calibration", "calibrate"]

DEFAULT_BUDGET = 1.0
METHOD_VERSION = 2
"""Raise it with every change to the split, the ranges, the gate or the placement of Q/DQ."""

_PART = "calibration.json"
_FEW_PICTURES = 50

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
    kind, pictures = choose_runtime(runtime, device), sample(given)

    @functools.cache
    def prepared() -> tuple[Gate, Views]:
        from yolotrt.quantization.gate import Gate

        calibrating, held_out = split(pictures, model.spec.channels == 1)
        counts = len(calibrating.pictures), len(held_out.pictures)
        log.info("INT8: %d pictures calibrate and %d are held out. This happens once.", *counts)
        gate = Gate(model, calibrating, held_out, budget)
        if sum(counts) < _FEW_PICTURES:
            log.warning("%d pictures give INT8 only a rough check; 200 are better", sum(counts))
        return gate, calibrating

    def search() -> Calibration:
        from yolotrt.quantization.ranges import measure_ranges

        gate, calibrating = prepared()
        return gate.check(Scales(measure_ranges(model, calibrating)))

    key = {"pictures": list(pictures), "budget": budget, "method": METHOD_VERSION}
    found = _cached(model, key, "cpu", search)
    if kind.name == "cpu":
        return found
    from yolotrt.quantization.gate import Engines
    from yolotrt.runtimes.gpu.tensorrt.build import GRAPH_VERSION

    key |= {
        "searched": found.to_json(),
        "batches": batches,
        "graph": GRAPH_VERSION,
        **kind.target(device),
    }
    engines = Engines(kind.name, device, batches)
    return _cached(model, key, kind.name, lambda: prepared()[0].check(found.scales, engines))


def _cached(
    model: Model, key: cache.Key, runtime: str, make: Callable[[], Calibration]
) -> Calibration:
    label = f"{model.spec}, int8 calibration checked on {runtime}"
    key = {"kind": "calibration", "runtime": runtime, **identity(model), **key}
    parts = cache.cached(key, label, lambda: {_PART: make().to_json().encode()})
    return Calibration.parse(parts[_PART].decode(), label, model)
