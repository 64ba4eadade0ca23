"""Checks a runtime, or somebody's own deployment, against a golden file."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from yolotrt import files
from yolotrt.darknet.model import describe
from yolotrt.darknet.names import class_names
from yolotrt.darknet.variants import find_variant
from yolotrt.detections import Detections
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError
from yolotrt.media.progress import with_progress
from yolotrt.regression.causes import Cause
from yolotrt.regression.deployments.base import Deployment
from yolotrt.regression.deployments.in_process import Function, OwnDetector, open_detector
from yolotrt.regression.deployments.saved import SavedResults
from yolotrt.regression.golden import SNAPSHOT, Golden, GoldenPicture, Tolerance, read_golden
from yolotrt.regression.judging import judge_all
from yolotrt.regression.matching import Selection
from yolotrt.regression.patterns import find_patterns
from yolotrt.regression.recording import recorded_network
from yolotrt.regression.verdict import Verification
from yolotrt.text import printable

log = logging.getLogger("yolotrt")

Pipeline = Detector | Callable[[Path], Detections]


def assert_matches(
    golden: files.PathLike, pipeline: Pipeline | None = None, **options: Any
) -> None:
    """Raise `AssertionError`, with the report, unless `verify` passes on the same arguments."""
    __tracebackhide__ = True
    if not (result := verify(golden, pipeline, **options)):
        whose = "the snapshot's" if result.snapshot else "Darknet's"
        raise AssertionError(f"the detections are not {whose}:\n{result}")


def verify(
    golden: files.PathLike,
    pipeline: Pipeline | None = None,
    *,
    detections: files.PathLike | None = None,
    url: str | None = None,
    pictures: files.PathLike | None = None,
    score_tolerance: float = Tolerance.score,
    box_tolerance: float = Tolerance.pixels,
    retrained: bool = False,
    **options: Any,
) -> Verification:
    """Compare detections on a golden file's pictures, at its thresholds, with those it holds.

    Args:
        golden: A file that `record` wrote.
        pipeline: A `Detector`, or a function from a picture's path to `Detections`.
        detections: A file or folder of results that any program saved.
        url: The address of a running `serve`.
        pictures: The folder to which the pictures have moved.
        score_tolerance: How far a score may be from the recorded one.
        box_tolerance: How far each corner may be, in pixels.
        retrained: Judge weights other than the recorded ones by their detections.
        options: `Detector`'s, such as `runtime`, `precision`, or `weights` where those have
            moved. `model` may be an ONNX file. With none of `pipeline`, `detections` and `url`,
            the golden file's model is run.

    Example:
        result = verify("my.json", detections="deepstream/kitti")
        print(result.passed, [cause.name for cause in result.causes])
    """
    if not (0 <= score_tolerance < 1 and 0 <= box_tolerance < np.inf):
        raise YoloTrtError("the score tolerance must be from 0 to under 1, and the box's 0 or more")
    if pictures is not None and not os.path.isdir(pictures):
        raise YoloTrtError(f"{pictures}: is not a folder; give the one that holds the pictures")
    recorded, tolerance = read_golden(golden), Tolerance(score_tolerance, box_tolerance)
    recorded = replace(recorded, pictures=tuple(moved(p, pictures) for p in recorded.pictures))
    options |= {"pipeline": pipeline, "detections": detections, "url": url}
    given = {key: value for key, value in options.items() if value is not None}
    with ExitStack() as stack:
        deployment = _open(golden, recorded, given, retrained, stack)
        nms_beta = deployment.spec.nms_beta if deployment.spec else None
        selection = Selection(recorded.conf, recorded.iou, nms_beta)
        shown = with_progress((picture for picture in recorded.pictures), len(recorded.pictures))
        judged = [
            (picture, judgement)
            for picture in shown
            for judgement in judge_all(deployment, picture, tolerance, selection)
        ]
        cases = [judgement.case for _, judgement in judged if judgement.case]
        model, advice = deployment.check(), deployment.advice
        differing = [picture for picture, each in judged if each.case and not each.case.passed]
        causes: list[Cause] = []
        if differing and not model.problem:
            from yolotrt.regression.avx_trial import look_for_avx  # ONNX is slow to import

            causes, hint = look_for_avx(deployment, differing[0], tolerance, selection)
            causes = causes or find_patterns(cases, selection, recorded.model.size)
            advice += f". {hint}" if hint else ""

    unchecked = [subject for _, judgement in judged for subject in judgement.unchecked]
    if len(cases) == len(judged) and not any(case.expected or case.found for case in cases):
        unchecked.append("scores and boxes, since neither side detects anything")
    if recorded.made_with:
        model = model.noting(f"the snapshot was taken with {recorded.made_with}")
    widest = (case.tolerance for case in cases)
    return Verification(
        name=str(golden),
        tolerance=max(widest, key=lambda each: each.pixels, default=tolerance + recorded.rounding),
        model=model,
        pictures=tuple(judgement.check for _, judgement in judged),
        advice=advice,
        causes=tuple(causes),
        unchecked=tuple(dict.fromkeys(unchecked)),
        snapshot=recorded.source == SNAPSHOT,
    )


def moved(picture: GoldenPicture, folder: files.PathLike | None) -> GoldenPicture:
    """The picture under `folder`, by the longest tail of its path that is there."""
    if folder is None:
        return picture
    parts = picture.path.parts
    places = [Path(folder, *parts[start:]) for start in range(1, len(parts))] or [Path(folder)]
    return replace(picture, path=next(filter(os.path.isfile, places), places[-1]))


def _open(
    path: files.PathLike, golden: Golden, given: dict[str, Any], retrained: bool, stack: ExitStack
) -> Deployment:
    """The deployment that the arguments name. An argument that it cannot use is refused.

    Only a `Detector` has weights that can be checked, so `retrained` changes nothing elsewhere.
    """

    def allow(what: str, *usable: str) -> None:
        if unusable := [key for key in given if key not in usable]:
            raise YoloTrtError(f"{', '.join(unusable)} cannot apply to {what}; leave it out")

    if fixed := given.keys() & {"conf", "iou", "classes"}:
        raise YoloTrtError(f"{', '.join(sorted(fixed))} is set by the golden file; leave it out")
    pipeline = given.get("pipeline")
    if isinstance(pipeline, Detector):
        allow("a ready pipeline", "pipeline")
        return OwnDetector(golden, pipeline, retrained)
    if str(given.get("model")).lower().endswith(".onnx"):
        from yolotrt.regression.deployments.graph import Graph  # ONNX Runtime is slow to import

        on_cpu = ["runtime"] * (given.get("runtime") in ("cpu", "auto"))
        allow("an ONNX file, which runs as it is on the CPU", "model", *on_cpu)
        with files.reading(given["model"]):
            return Graph(golden, os.fspath(given["model"]), given["model"])
    if not given.keys() & {"pipeline", "detections", "url"}:
        detector = stack.enter_context(open_detector(path, golden, given, stack))
        log.info("%s", printable(detector.description))
        return OwnDetector(golden, detector, retrained)

    network, variant = recorded_network(golden), find_variant(golden.darknet)
    spec = describe("", network, variant, golden.names) if network else None
    if pipeline is not None:
        allow("a ready pipeline", "pipeline")
        return Function(golden, spec, pipeline)
    if given.get("runtime") in ("cpu", "auto"):
        log.warning("--runtime has no effect here, since yolotrt does not compute these results")
        del given["runtime"]
    if "url" in given:
        from yolotrt.regression.deployments.server import Server  # requests is slow to import

        allow("a server, which has its own model", "url")
        return Server(golden, spec, given["url"], stack)
    allow("saved detections", "detections", "names")
    names = class_names(given["names"], len(golden.names)) if "names" in given else golden.names
    return SavedResults(golden, spec, Path(given["detections"]), names)
