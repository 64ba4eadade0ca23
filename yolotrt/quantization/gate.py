"""The accuracy gate: keeps the most sensitive layers in FP16 until INT8 is within its budget."""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision, Scales
from yolotrt.errors import YoloTrtError
from yolotrt.export.int8 import quantizable
from yolotrt.quantization.calibration import Calibration, Verdict, identity
from yolotrt.quantization.labelling import Labelled
from yolotrt.quantization.scoring import ap50_loss, detect
from yolotrt.quantization.sensitivity import rank

_FIRST_REBUILD = 1 / 8
"""The least share of the layers that is worth another engine."""

log = logging.getLogger("yolotrt")


class Engines(NamedTuple):
    """The engines that are to run the scales."""

    runtime: str = "cpu"
    device: int = 0
    batches: tuple[int | None, ...] = (1,)
    """None stands for the widest batch."""


CPU = Engines()


class Gate:
    """Layers are ranked on the calibrating views. Those held out only decide how many to keep."""

    def __init__(self, model: Model, labelled: Labelled, budget: float) -> None:
        self._model, self._budget = model, budget
        self._calibrating, self._held_out, self._labels = labelled

    def loss(self, scales: Scales, engines: Engines = CPU) -> float:
        """The points of AP50 that the worst engine loses.

        AP50 sees only the order of scores, so one that falls to half the threshold is a miss.
        """
        model, (runtime, device, batches) = self._model, engines
        precision, conf, loss = Precision("int8", scales), model.variant.conf / 2, 0.0
        for batch in batches:
            views = self._held_out.shown("Checking")
            found = detect(
                model, precision, views, conf, runtime=runtime, device=device, batch=batch
            )
            loss = max(loss, ap50_loss(found, self._labels))
        log.info("  %d kept in FP16: %.2f points lost on %s", len(scales.kept), loss, runtime)
        return loss

    def check(self, scales: Scales, engines: Engines = CPU) -> Calibration:
        """`scales`, with as many more layers kept as it takes to pass on these engines."""
        loss = self.loss(scales, engines)
        if loss > self._budget:
            scales, loss = self._keep_more(scales, loss, engines)
        verdict = Verdict(
            runtime=engines.runtime,
            budget=self._budget,
            loss=math.floor(loss * 1000) / 1000,
            calibrated_on=len(self._calibrating.pictures),
            held_out=len(self._held_out.pictures),
            views=len(self._held_out),
            labels=sum(map(len, self._labels)),
        )
        return Calibration(identity(self._model), scales, verdict)

    def _keep_more(self, scales: Scales, loss: float, engines: Engines) -> tuple[Scales, float]:
        order, runtime = [], engines.runtime
        if set(quantizable(self._model.network)) - scales.kept:
            log.info("That is over the budget of %g; ranking the layers", self._budget)
            ranked = rank(self._model, scales.ranges, self._calibrating)
            order = [layer for layer in ranked if layer not in scales.kept]

        @cache
        def trial(count: int) -> tuple[Scales, float]:
            more = replace(scales, kept=scales.kept.union(order[:count]))
            return more, self.loss(more, engines) if count else loss

        # The count doubles until it passes. A GPU needs an engine for each trial, so it starts
        # higher, and only the CPU goes on to find the fewest by bisection.
        cheap = runtime == "cpu"
        failing, count = 0, min(1, len(order)) if cheap else math.ceil(len(order) * _FIRST_REBUILD)
        while (last := trial(count)[1]) > self._budget:
            if count == len(order):
                raise YoloTrtError(
                    f"{self._model.name} loses {last:.2f} points of AP50 on {runtime} even with no"
                    f" layer in INT8, over the budget of {self._budget:g}; use --precision fp32,"
                    " more pictures or a larger --budget"
                )
            failing, count = count, min(2 * count, len(order))
        while cheap and count - failing > 1:
            middle = (failing + count) // 2
            failing, count = (
                (middle, count) if trial(middle)[1] > self._budget else (failing, middle)
            )
        return trial(count)
