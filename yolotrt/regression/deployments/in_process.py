"""A `Detector`, or a user's function, in this process."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.model import Model
from yolotrt.darknet.spec import Spec
from yolotrt.detections import Detections
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike
from yolotrt.regression.deployments.base import Running, check_spec
from yolotrt.regression.golden import IMPORTED, SNAPSHOT, Golden
from yolotrt.regression.recording import open_model
from yolotrt.regression.verdict import Check
from yolotrt.runtimes.archive import is_archive
from yolotrt.vision.pictures import Pixels


class Function(Running):
    """A function from a picture's path to its detections."""

    has_candidates = False

    def __init__(
        self, golden: Golden, spec: Spec | None, function: Callable[[Path], Detections]
    ) -> None:
        self.golden, self.spec, self._function = golden, spec, function

    def detect(self, path: Path, pixels: Pixels, conf: float, iou: float) -> Detections:
        if not isinstance(found := self._function(path), Detections):
            raise YoloTrtError(f"the pipeline must return Detections, not {type(found).__name__}")
        return found


class OwnDetector(Running):
    """With `retrained`, its weights need not be the recorded ones."""

    def __init__(self, golden: Golden, detector: Detector, retrained: bool = False) -> None:
        self.golden, self.model, self.spec = golden, detector.model, detector.spec
        self._detector, self._retrained = detector, retrained
        self.advice = _advice(golden, detector.precision, retrained)

    def detect(self, path: Path, pixels: Pixels, conf: float, iou: float) -> Detections:
        if self._detector.pipeline.batch:  # a single call would pass the batch's engine by
            return self._detector.batch([pixels], conf=conf, iou=iou)[0]
        return self._detector(pixels, conf=conf, iou=iou)

    def check(self) -> Check:
        check = check_spec(self.golden, self._detector.spec)
        model, recorded = self.model, self.golden.model
        if model and model.cfg_sha256 != recorded.cfg_sha256:
            check = check.noting(f"{model.cfg} has been edited since the recording")
        if check.problem or not model or model.weights_sha256 == recorded.weights_sha256:
            return check
        other = f"{model.weights} is not the weights file that was recorded"
        if self._retrained:
            return check.noting(f"{other}, and is accepted as retrained")
        return replace(check, problem=f"{other}; give --retrained to judge it by its detections")


def open_detector(
    path: PathLike, golden: Golden, options: dict[str, Any], stack: ExitStack
) -> Detector:
    """The golden file's model, except where `options`, which are `Detector`'s, say otherwise."""
    given, recorded = dict(options), golden.model
    model = given.pop("model", recorded.cfg)
    if isinstance(model, Model) or (model not in BUILT_IN and is_archive(model)):
        return Detector(model, **given)
    if model is recorded.cfg and model not in BUILT_IN and not os.path.isfile(model):
        raise YoloTrtError(f"{path}: its model {model} is not there; give it as --model")
    size, darknet = given.pop("size", recorded.size), given.pop("darknet", golden.darknet)
    if "weights" not in given and recorded.seed is not None:
        seeded = open_model(model, None, given.pop("names", None), size, darknet, recorded.seed)
        return Detector(stack.enter_context(seeded), **given)
    if "weights" not in given and recorded.weights:
        if os.path.isfile(recorded.weights):
            given["weights"] = recorded.weights
        elif model is recorded.cfg:
            raise YoloTrtError(
                f"{path}: its weights {recorded.weights} are not there; give them as --weights"
            )
    return Detector(model, size=size, darknet=darknet, **given)


def _advice(golden: Golden, precision: str, retrained: bool) -> str:
    accept = "set --score-tolerance and --box-tolerance to what you can accept"
    if retrained:
        return f"Retraining moves detections: {accept}"
    if precision != "fp32":
        return f"{precision} rounds beyond the default tolerances, which are fp32's; {accept}"
    if golden.source == SNAPSHOT:
        return "If the change is intended, take the snapshot again with `yolotrt record --snapshot`"
    if golden.source in IMPORTED:
        return (
            "Check that Darknet ran with this -thresh and without -letter_box. A build without"
            " OpenCV also decodes JPEG files differently: use PNG files, or record with --library"
        )
    return "`yolotrt compare PICTURE libdarknet.so` finds the stage at which they depart"
