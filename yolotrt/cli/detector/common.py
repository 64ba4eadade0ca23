"""What the modes of `detector` share."""

from __future__ import annotations

import logging
from argparse import Namespace
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from yolotrt.cli import options
from yolotrt.cli.outputs.window import Windows
from yolotrt.darknet.formats.data_file import DataFile
from yolotrt.darknet.formats.datasets import HIDDEN
from yolotrt.darknet.model import Model, load_model
from yolotrt.detections import Detections
from yolotrt.detector import Detector, threshold
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike
from yolotrt.overwrite import Claims, Kind
from yolotrt.runtimes import choose_runtime

log = logging.getLogger("yolotrt")

FIXED_NAME = Kind("one of Darknet's own outputs", lambda _: True)
"""For names such as predictions.jpg, which are replaced whatever they hold, as Darknet does."""

_LAYER_TYPES = {"region": 27, "yolo": 28, "Gaussian_yolo": 29}


class Project:
    """The .data file, cfg and weights of the command line, checked but not yet compiled."""

    def __init__(self, args: Namespace) -> None:
        self._args = args
        self.data = DataFile(args.data)
        args.names = self.data.file("names")
        self.model = load_model(args.model, args.weights, args.names, darknet=args.darknet)
        self.thresh = threshold("-thresh", args.thresh, self.model.variant.conf)
        self.failed = False

    def claims(self, inputs: Iterable[PathLike]) -> Claims:
        return options.claims_from(self._args, [*self.data.files(), *inputs], self.model)

    def report(self, error: YoloTrtError) -> None:
        """Tell of a fault after which the run goes on."""
        self.failed = True
        log.error("yolotrt: %s", error)

    def detector(self, model: Model | None = None) -> Detector:
        args = self._args
        runtime, device = args.runtime, args.device
        if device < 0 or (device and choose_runtime(runtime).name == "cpu"):
            runtime, device = "cpu", 0
        detector = Detector(
            model or self.model,
            runtime=runtime,
            device=device,
            precision=args.precision,
            calibration=args.calibration,
            budget=args.budget,
            batch=args.batch,
        )
        log.info("%s", detector.description)
        return detector

    def letterboxed(self) -> Model:
        """The model as `-letter_box` runs it."""
        return replace(self.model, spec=replace(self.model.spec, letterbox=True, resize="darknet"))

    def head_lines(self) -> str:
        return "".join(
            f" Detection layer: {head.index} - type = {_LAYER_TYPES[head.kind]} \n"
            for head in self.model.network.heads
        )


def open_windows(stack: ExitStack) -> Windows | None:
    """None where no window can be opened, since a Darknet without OpenCV also runs on."""
    try:
        return stack.enter_context(closing(Windows()))
    except YoloTrtError as error:
        log.warning(
            "going on as with -dont_show, since %s", str(error).replace("--show", "showing")
        )
        return None


def drawn(found: Detections) -> Detections:
    """The detections that Darknet draws, best first."""
    rows = np.argsort(-found.confidence, kind="stable")
    hidden = [found.names[number].startswith(HIDDEN) for number in found.class_id[rows]]
    return found[rows[~np.array(hidden, bool)]]
