"""The interface that every kind of deployment has."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from yolotrt import files
from yolotrt.darknet.model import Model
from yolotrt.darknet.spec import Spec
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.regression.formats.output import Output
from yolotrt.regression.golden import EXACT, Golden, GoldenPicture, Tolerance, pixels_sha256
from yolotrt.regression.verdict import Check
from yolotrt.vision.pictures import Pixels, read_picture


class NoResult(Exception):
    """Why a picture cannot be compared. It fails that picture, and the others go on."""

    def __init__(self, kind: str, detail: str) -> None:
        """`kind` follows a count of pictures, as in "2 of 6 pictures not there"."""
        super().__init__(detail)
        self.kind = kind


@dataclass(frozen=True)
class Result:
    """What a deployment detected in one picture."""

    found: Detections
    candidates: Callable[[float], Detections] | None = None
    """Gives the boxes above a threshold before NMS, where the deployment can."""
    rounding: Tolerance = EXACT
    notes: tuple[str, ...] = ()
    lowest_conf: float = 0.0
    """A threshold that is built in, so that the detections under it cannot be checked."""
    output: Output | None = None
    """The saved results that it comes from, whose format limits what can be checked."""


class Deployment(ABC):
    """Something that gives detections for a golden file's pictures."""

    golden: Golden
    model: Model | None = None
    spec: Spec | None = None
    """Its own if that is known, else the golden file's model's if that cfg is at hand."""
    output: Output | None = None
    """The saved results, for a deployment that is known only by those."""
    advice = (
        "Check its thresholds, then save its network input with numpy.save:"
        " `yolotrt compare PICTURE input.npy` finds the stage at which it departs"
    )

    @abstractmethod
    def results(self, picture: GoldenPicture) -> list[Result]:
        """One result, or more if the picture was run more than once. May raise `NoResult`."""

    def check(self) -> Check:
        """Compare what is known of its model with the golden file's. It is called last."""
        return Check("model")


class Running(Deployment):
    """A deployment that is given each picture, which must be the one that was recorded."""

    has_candidates = True
    lowest_conf = 0.0

    @abstractmethod
    def detect(self, path: Path, pixels: Pixels, conf: float, iou: float) -> Detections: ...

    def results(self, picture: GoldenPicture) -> list[Result]:
        path = picture.path
        if not os.path.isfile(path):
            raise NoResult("not there", "is not there; give the pictures' folder as --pictures")
        try:
            pixels = read_picture(path, grey=bool(self.spec and self.spec.channels == 1))
            same_file = files.sha256(path) == picture.sha256
        except YoloTrtError as error:
            raise NoResult("unreadable", str(error).removeprefix(f"{path}: ")) from error
        same_pixels = pixels_sha256(pixels) == picture.pixels_sha256
        if not same_file and not same_pixels:
            raise NoResult(
                "changed since the recording",
                "has changed since the recording; restore it, or record again",
            )
        notes: tuple[str, ...] = ()
        if picture.pixels_sha256 and not same_pixels:
            notes = ("recorded on other pixels: the two decoders read this file differently",)
        detect = partial(self.detect, path, pixels)
        candidates = partial(detect, iou=1.0) if self.has_candidates else None
        found = detect(self.golden.conf, self.golden.iou)
        return [Result(found, candidates, notes=notes, lowest_conf=self.lowest_conf)]


def check_spec(golden: Golden, spec: Spec) -> Check:
    """Another number of classes fails. Other settings are noted, and judged by the detections."""
    notes, size = [], (spec.width, spec.height)
    if spec.darknet != golden.darknet:
        notes.append(f"recorded from {golden.darknet}'s Darknet, and run as {spec.darknet}")
    if size != golden.model.size:
        notes.append("recorded at {}x{}, and run at {}x{}".format(*golden.model.size, *size))
    problem = None
    if (classes := len(spec.names)) != len(golden.names):
        problem = f"the model has {classes} classes, and the recorded one had {len(golden.names)}"
    return Check("model", problem=problem, notes=tuple(notes))
