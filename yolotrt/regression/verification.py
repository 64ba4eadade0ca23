"""Checks a runtime, or a user's own pipeline, against a golden file."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from yolotrt import files
from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.formats.datasets import HIDDEN
from yolotrt.darknet.model import Model
from yolotrt.detections import Detections
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError
from yolotrt.media.progress import with_progress
from yolotrt.regression.golden import (
    LIBRARY,
    Golden,
    GoldenPicture,
    Tolerance,
    pixels_sha256,
    read_golden,
)
from yolotrt.regression.matching import Match, Selection, match
from yolotrt.regression.recording import open_model
from yolotrt.runtimes.archive import is_archive
from yolotrt.text import counted, printable
from yolotrt.vision.pictures import read_picture

log = logging.getLogger("yolotrt")

Pipeline = Detector | Callable[[Path], Detections]


@dataclass(frozen=True)
class Check:
    """The outcome for one picture, or for the model's files."""

    name: str
    match: Match | None = None
    problem: str | None = None
    """What fails the check apart from its detections."""
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return not self.problem and (self.match is None or self.match.passed)

    @property
    def summary(self) -> str:
        return self.problem or (self.match.summary if self.match else "accepted")

    def details(self) -> list[str]:
        return [*self.notes, *map(str, self.match.differences if self.match else ())]


@dataclass(frozen=True)
class Verification:
    name: str
    tolerance: Tolerance
    model: Check
    pictures: tuple[Check, ...]
    advice: str
    """What to try next, should it have failed."""

    @property
    def checks(self) -> tuple[Check, ...]:
        return (self.model, *self.pictures)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed

    def lines(self, limit: int | None = 10) -> Iterator[str]:
        """The report, with at most `limit` differences a picture."""
        for check in self.checks:
            details = check.details()
            if check is not self.model or details or not check.passed:
                yield printable(
                    f"{'ok  ' if check.passed else 'FAIL'} {check.name}: {check.summary}"
                )
            yield from (f"       {printable(line)}" for line in details[:limit])
            if limit is not None and len(details) > limit:
                yield f"       and {len(details) - limit:,} more"
        yield (
            f"{'PASSED' if self else 'FAILED'} {printable(self.name)}:"
            f" {sum(check.passed for check in self.pictures):,} of"
            f" {counted(len(self.pictures), 'picture')} within {self.tolerance.score:g} in score"
            f" and {self.tolerance.pixels:g} px"
        )
        if not self:
            yield self.advice

    def __str__(self) -> str:
        return "\n".join(self.lines())


def assert_matches(
    golden: files.PathLike, pipeline: Pipeline | None = None, **options: Any
) -> None:
    """Raise `AssertionError`, with the report, unless `verify` passes on the same arguments."""
    __tracebackhide__ = True
    if not (result := verify(golden, pipeline, **options)):
        raise AssertionError(f"the detections are not Darknet's:\n{result}")


def verify(
    golden: files.PathLike,
    pipeline: Pipeline | None = None,
    *,
    pictures: files.PathLike | None = None,
    score_tolerance: float = Tolerance.score,
    box_tolerance: float = Tolerance.pixels,
    **options: Any,
) -> Verification:
    """Detect on a golden file's pictures, at its thresholds, and compare.

    By default the model is the golden file's, and `options` are `Detector`'s, such as `runtime`,
    `precision`, or `weights` where those have moved. `pictures` is the folder to which the
    pictures have moved. A `pipeline` is a `Detector`, or a function from a path to `Detections`.
    """
    if not (0 <= score_tolerance < 1 and 0 <= box_tolerance < np.inf):
        raise YoloTrtError("the score tolerance must be from 0 to under 1, and the box's 0 or more")
    if pipeline is not None and options:
        raise YoloTrtError(f"{', '.join(options)} cannot apply to a ready pipeline; leave it out")
    expected = read_golden(golden)
    tolerance = Tolerance(score_tolerance, box_tolerance) + expected.rounding
    with ExitStack() as stack:
        if pipeline is None:
            pipeline = stack.enter_context(_detector(golden, expected, options, stack))
            log.info("%s", pipeline.description)
        detector = pipeline if isinstance(pipeline, Detector) else None
        model = _check_model(expected, detector) if detector else Check("model")
        moved = (_moved(picture, pictures) for picture in expected.pictures)
        checks = tuple(
            _check_picture(expected, picture, pipeline, tolerance)
            for picture in with_progress(moved, len(expected.pictures))
        )
    return Verification(str(golden), tolerance, model, checks, _advice(expected, detector))


def _detector(
    path: files.PathLike, golden: Golden, options: dict[str, Any], stack: ExitStack
) -> Detector:
    given = {key: value for key, value in options.items() if value is not None}
    if fixed := given.keys() & {"conf", "iou", "classes"}:
        raise YoloTrtError(f"{', '.join(sorted(fixed))} is set by the golden file; leave it out")
    recorded = golden.model
    model = given.pop("model", recorded.cfg)
    if isinstance(model, Model) or (model not in BUILT_IN and is_archive(model)):
        return Detector(model, **given)
    if model is recorded.cfg and model not in BUILT_IN and not os.path.isfile(model):
        raise YoloTrtError(f"{path}: its model {printable(model)} is not there; give it as --model")
    size, darknet = given.pop("size", recorded.size), given.pop("darknet", golden.darknet)
    if "weights" not in given and recorded.seed is not None:
        seeded = open_model(model, None, given.pop("names", None), size, darknet, recorded.seed)
        return Detector(stack.enter_context(seeded), **given)
    if "weights" not in given and recorded.weights:
        if os.path.isfile(recorded.weights):
            given["weights"] = recorded.weights
        elif model is recorded.cfg:
            raise YoloTrtError(
                f"{path}: its weights {printable(recorded.weights)} are not there; give them as"
                " --weights"
            )
    return Detector(model, size=size, darknet=darknet, **given)


def _check_model(golden: Golden, detector: Detector) -> Check:
    spec, model, recorded = detector.spec, detector.model, golden.model
    notes = []
    if spec.darknet != golden.darknet:
        notes.append(f"recorded from {golden.darknet}'s Darknet, and run as {spec.darknet}")
    if (spec.width, spec.height) != recorded.size:
        notes.append(
            "recorded at {}x{}, and run at {}x{}".format(*recorded.size, spec.width, spec.height)
        )
    if model and model.cfg_sha256 != recorded.cfg_sha256:
        notes.append(f"{model.cfg} has been edited since the recording")
    problem = None
    if len(spec.names) != len(golden.names):
        problem = f"has {len(spec.names)} classes, and the recorded model had {len(golden.names)}"
    elif model and model.weights_sha256 != recorded.weights_sha256:
        problem = f"{model.weights} is not the weights file that was recorded"
    return Check("model", problem=problem, notes=tuple(notes))


def _moved(picture: GoldenPicture, folder: files.PathLike | None) -> GoldenPicture:
    """The picture under `folder`, by the longest tail of its path that is there."""
    if folder is None:
        return picture
    parts = picture.path.parts
    places = [Path(folder, *parts[start:]) for start in range(1, len(parts))] or [Path(folder)]
    return replace(picture, path=next(filter(os.path.isfile, places), places[-1]))


def _check_picture(
    golden: Golden, picture: GoldenPicture, pipeline: Pipeline, tolerance: Tolerance
) -> Check:
    path, name = picture.path, _short(picture.path)
    if not os.path.isfile(path):
        return Check(name, problem="is not there; give the pictures' folder as --pictures")
    try:
        grey = isinstance(pipeline, Detector) and pipeline.spec.channels == 1
        pixels, same_file = read_picture(path, grey=grey), files.sha256(path) == picture.sha256
    except YoloTrtError as error:
        return Check(name, problem=str(error).removeprefix(f"{path}: "))
    same_pixels = pixels_sha256(pixels) == picture.pixels_sha256
    if not same_file and not same_pixels:
        return Check(name, problem="has changed since the recording; restore it, or record again")
    notes = []
    if picture.pixels_sha256 and not same_pixels:
        notes.append("Darknet was given other pixels: the two decoders read this file differently")

    def named(found: Detections) -> Detections:
        surplus = range(len(golden.names), int(found.class_id.max(initial=0)) + 1)
        found = replace(found, names=(*golden.names, *map(str, surplus)))
        if golden.source == LIBRARY:
            return found
        return found[~np.strings.startswith(found.class_name, HIDDEN)]

    selection, candidates = Selection(golden.conf, golden.iou), None
    if isinstance(pipeline, Detector):
        found = pipeline(pixels, conf=golden.conf, iou=golden.iou)
        selection = replace(selection, nms_beta=pipeline.spec.nms_beta)
        lower = max(golden.conf - 2 * tolerance.score, golden.conf / 2)
        candidates = partial(pipeline, pixels, conf=lower, iou=1.0)
    elif isinstance(found := pipeline(path), Detections):
        found = found[found.confidence > np.float32(golden.conf)]
    else:
        raise YoloTrtError(f"the pipeline must return Detections, not {type(found).__name__}")
    result = match(picture.detections, named(found), tolerance, selection, candidates)
    return Check(name, result, notes=tuple(notes))


def _short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _advice(golden: Golden, detector: Detector | None) -> str:
    if detector and detector.precision != "fp32":
        return (
            f"{detector.precision} rounds beyond the default tolerances, which are fp32's;"
            " set --score-tolerance and --box-tolerance to what you can accept"
        )
    if golden.source != LIBRARY:
        return (
            "Check that Darknet ran with this -thresh and without -letter_box. A build without"
            " OpenCV also decodes JPEG files differently: use PNG files, or record with --library"
        )
    return "`yolotrt compare PICTURE libdarknet.so` finds the stage at which they depart"
