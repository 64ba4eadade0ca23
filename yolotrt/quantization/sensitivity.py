"""Which convolutions do the most harm in INT8."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress

import numpy as np
from tqdm import tqdm

from yolotrt.darknet.model import Model
from yolotrt.darknet.precision import Precision, Scales
from yolotrt.export.int8 import quantizable
from yolotrt.quantization.pictures import Views
from yolotrt.quantization.scoring import above, detect, drift

_VIEWS = 8
_GROUPS, _GROUPS_SPLIT = 20, 3
"""Each trial is an export. So a deep network is tried in runs of neighbours, and only the worst
runs layer by layer."""


def rank(model: Model, ranges: Mapping[int, float], views: Views) -> list[int]:
    """The convolutions, worst first, by how far each moves the detections if it alone is INT8."""
    layers, conf = quantizable(model.network), model.variant.conf / 2
    run = partial(detect, model, conf=conf / 4, iou=1)
    everywhere = run(Precision(), views.shown("Choosing pictures"))
    objects = np.array([len(one) for one in above(everywhere, conf)])
    chosen = np.isin(range(len(views)), _richest(objects.reshape(-1, views.each)))
    pictures, reference = list(compress(views, chosen)), list(compress(everywhere, chosen))

    def harm(group: Sequence[int]) -> float:
        found = run(Precision("int8", Scales(ranges, frozenset(layers) - set(group))), pictures)
        return sum(map(partial(drift, conf=conf), found, reference))

    bar = partial(tqdm, desc="Ranking layers", leave=False, disable=None)
    groups = [part.tolist() for part in np.array_split(layers, min(len(layers), _GROUPS))]
    harms: dict[int, float] = {}
    for group in bar(groups):
        harms |= dict.fromkeys(group, harm(group) / len(group))
    worst = sorted(groups, key=lambda group: -harms[group[0]])[:_GROUPS_SPLIT]
    for layer in bar([layer for group in worst if len(group) > 1 for layer in group]):
        harms[layer] = harm([layer])
    return sorted(layers, key=lambda layer: -harms[layer])


def _richest(objects: np.ndarray) -> np.ndarray:
    """The views with the most objects, given a row for each picture, taking pictures in turn."""
    turn = np.argsort(np.argsort(-objects, axis=1, kind="stable"), axis=1)
    return np.lexsort((-objects.ravel(), turn.ravel(), objects.ravel() == 0))[:_VIEWS]
