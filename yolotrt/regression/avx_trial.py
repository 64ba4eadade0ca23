"""Finds out whether a failed `verify` is due to the max pool bug of AlexeyAB's AVX build."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import replace

from yolotrt.darknet.catalog import find_weights
from yolotrt.darknet.model import Model
from yolotrt.darknet.variants import find_variant
from yolotrt.errors import YoloTrtError
from yolotrt.export import export_onnx
from yolotrt.regression import avx_maxpool
from yolotrt.regression.causes import Cause
from yolotrt.regression.deployments.base import Deployment
from yolotrt.regression.deployments.graph import Graph
from yolotrt.regression.golden import SNAPSHOT, GoldenPicture, Tolerance
from yolotrt.regression.judging import judge_all
from yolotrt.regression.matching import Selection
from yolotrt.regression.recording import open_model, recorded_network

_HINT = "If either side is AlexeyAB's Darknet, build it with AVX=0: its AVX maxpool has a bug"


def look_for_avx(
    deployment: Deployment, picture: GoldenPicture, tolerance: Tolerance, selection: Selection
) -> tuple[list[Cause], str]:
    """Run the model on a picture that failed, as it is and with the bug planted.

    Returns:
        The cause, if a side has the bug's results, and a sentence to add to the advice, if the
        bug can be neither shown nor ruled out.
    """
    golden = deployment.golden
    network = recorded_network(golden)
    pools = avx_maxpool.affected(network, find_variant(golden.darknet)) if network else []
    if not pools or (golden.source == SNAPSHOT and not deployment.output):
        return [], ""

    def passes(side: Deployment, expected: GoldenPicture, limits: Tolerance) -> bool:
        return all(each.check.passed for each in judge_all(side, expected, limits, selection))

    with ExitStack() as stack:
        if (model := _recorded_model(deployment, stack)) is None:
            return [], _HINT
        graph = export_onnx(model)
    golden_is_right = passes(
        Graph(golden, graph.SerializeToString(), model.cfg), picture, Tolerance()
    )
    if golden_is_right and not deployment.output:  # only saved results can come from a Darknet
        return [], ""
    faulty = Graph(golden, avx_maxpool.with_bug(graph, model), model.cfg)
    if golden_is_right:
        with_bug = replace(picture, detections=faulty.results(picture)[0].found)
        is_proved = passes(deployment, with_bug, tolerance)
        return [avx_maxpool.cause("the pipeline", pools)] if is_proved else [], ""
    if passes(faulty, picture, Tolerance()):
        return [avx_maxpool.cause("the Darknet that was recorded", pools)], ""
    return [], _HINT


def _recorded_model(deployment: Deployment, stack: ExitStack) -> Model | None:
    """The golden file's model, if it is at hand without a download."""
    golden, model = deployment.golden, deployment.model
    recorded = golden.model
    if model and model.weights_sha256 == recorded.weights_sha256:
        return model
    weights = recorded.weights
    if weights is None and recorded.seed is None:  # a built-in model's official weights
        weights = find_weights(str(recorded.cfg))
        if weights is None:
            return None
    with suppress(YoloTrtError):
        opened = open_model(
            recorded.cfg, weights, None, recorded.size, golden.darknet, recorded.seed
        )
        return stack.enter_context(opened)
    return None
