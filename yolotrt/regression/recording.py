"""Makes golden files, by running a real Darknet or from what one has written."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import numpy as np

from yolotrt import files
from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.model import Model, load_model
from yolotrt.darknet.network import Size, read_cfg
from yolotrt.darknet.variants import find_variant
from yolotrt.detector import threshold
from yolotrt.errors import YoloTrtError
from yolotrt.media.listing import listed
from yolotrt.media.source import Source
from yolotrt.regression import imported
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.golden import (
    LIBRARY,
    MAX_SEED,
    Golden,
    GoldenModel,
    GoldenPicture,
    Tolerance,
    detections_from,
    pixels_sha256,
)
from yolotrt.regression.seeded import write_weights
from yolotrt.text import printable
from yolotrt.vision.pictures import Pixels, read_picture

log = logging.getLogger("yolotrt")


@contextmanager
def open_model(
    model: files.PathLike,
    weights: files.PathLike | None,
    names: files.PathLike | None,
    size: Size | None,
    darknet: str | None,
    seed: int | None,
) -> Iterator[Model]:
    """`load_model`, with seeded weights if there is a `seed`. Those last only for the block."""
    if seed is None:
        yield load_model(model, weights, names, size, darknet)
        return
    if weights is not None:
        raise YoloTrtError("--seed makes the weights; give either it or --weights")
    if not 0 <= seed <= MAX_SEED:
        raise YoloTrtError(f"the seed {seed} is not from 0 to {MAX_SEED}")
    cfg = BUILT_IN[model].cfg if isinstance(model, str) and model in BUILT_IN else model
    with tempfile.TemporaryDirectory(prefix="yolotrt-seeded-") as folder:
        weights = Path(folder, f"seed-{seed}.weights")
        network = read_cfg(cfg, size)
        fork = find_variant(darknet).fork if darknet else next(iter(network.forks), "pjreddie")
        write_weights(network, weights, seed, fork)
        yield load_model(model, weights, names, size, darknet)


def thresholds(model: Model, conf: float | None, iou: float | None) -> tuple[float, float]:
    """Those given, checked, else the Darknet's own."""
    return threshold("conf", conf, model.variant.conf), threshold("iou", iou, model.variant.iou)


def load_into(darknet: Darknet, model: Model) -> None:
    darknet.load(model.cfg, model.weights, (model.spec.width, model.spec.height), model.spec.names)


def record(
    darknet: Darknet,
    model: Model,
    pictures: Iterable[Path],
    conf: float | None = None,
    iou: float | None = None,
    *,
    seed: int | None = None,
    own_decoder: bool = False,
) -> Golden:
    """Run Darknet over pictures, on OpenCV's pixels unless `own_decoder` is set.

    `seed` is that of the model's weights, if they are seeded.
    """
    conf, iou = thresholds(model, conf, iou)
    load_into(darknet, model)
    entries, decoded_otherwise = [], None
    for path in pictures:
        pixels = read_picture(path, grey=model.spec.channels == 1)
        if own_decoder:
            pixels = darknet.decode(path)
        elif not decoded_otherwise and not _decodes_alike(darknet, path, pixels):
            decoded_otherwise = path
        run = darknet.run(pixels, conf, iou)
        if not (np.isfinite(run.input).all() and np.isfinite(run.detections.xyxy).all()):
            raise YoloTrtError(
                f"{path}: Darknet computes NaN or infinity for it, as it does when a side shrinks"
                " to under 2 px; leave this picture out"
            )
        entries.append(
            GoldenPicture(path, files.sha256(path), pixels_sha256(pixels), run.detections)
        )
    if decoded_otherwise:
        log.warning(
            "This Darknet's own decoder reads %s differently from OpenCV, so it was given OpenCV's"
            " pixels, as a build with OPENCV=1 would have. --own-decoder records it as it is.",
            printable(decoded_otherwise),
        )
    described, exact = _described(model, seed), Tolerance(0.0, 0.0)
    return Golden(
        LIBRARY, darknet.variant.name, described, conf, iou, exact, model.spec.names, (*entries,)
    )


def _decodes_alike(darknet: Darknet, path: Path, pixels: Pixels) -> bool:
    # pjreddie's stb_image exits on a format that it does not know, and would end the recording.
    with files.reading(path) as file:
        common = file.read(4).startswith((b"\xff\xd8", b"\x89PNG"))
    return not common or np.array_equal(darknet.decode(path), pixels)


def import_output(
    path: Path,
    model: Model,
    pictures: Sequence[Path],
    conf: float | None = None,
    iou: float | None = None,
    *,
    seed: int | None = None,
) -> Golden:
    """Convert AlexeyAB's `-out` or `-ext_output`. `pictures` stand in for those that have moved."""
    conf, iou = thresholds(model, conf, iou)
    names = model.spec.names
    output = imported.read_output(path, names)
    conf = max(conf, output.lowest_conf)
    by_name: dict[str, list[Path]] = {}
    for picture in pictures:
        by_name.setdefault(picture.name, []).append(picture)

    entries, longest_side = [], 1
    for written, rows in output.pictures:
        picture = _find_picture(written, path, by_name)
        height, width = read_picture(picture).shape[:2]
        found = detections_from(rows, names, width, height)
        if output.relative:
            found.xyxy *= np.array([width, height] * 2, np.float32)
            longest_side = max(longest_side, width, height)
        entries.append(GoldenPicture(picture, files.sha256(picture), None, found))
    scores = np.concatenate([entry.detections.confidence for entry in entries])
    if (lowest := scores.min(initial=1)) < conf - output.rounding.score - 1e-6:
        raise YoloTrtError(
            f"{path}: holds a score of {lowest:.3g}, under the threshold of {conf:g}; give"
            " Darknet's -thresh as --conf"
        )
    rounding = Tolerance(output.rounding.score, round(output.rounding.pixels * longest_side, 6))
    described = _described(model, seed)
    return Golden(output.source, "alexeyab", described, conf, iou, rounding, names, (*entries,))


def _find_picture(written: str, output: Path, by_name: dict[str, list[Path]]) -> Path:
    namesakes = by_name.get(PureWindowsPath(written).name, [])
    if len(namesakes) == 1:
        return namesakes[0]
    found = next(listed([written], str(output), str(output.parent)))
    if isinstance(found, Source):
        return Path(found.name)
    raise YoloTrtError(
        f"{output}: names the picture {printable(written[:300])}, which is not here; run this in"
        " the folder where Darknet ran, or give the pictures, under names that differ, as arguments"
    )


def _described(model: Model, seed: int | None) -> GoldenModel:
    entry = BUILT_IN.get(model.name)
    built_in = entry is not None and entry.cfg == model.cfg
    official = built_in and entry is not None and entry.sha256 == model.weights_sha256
    return GoldenModel(
        cfg=model.name if built_in else model.cfg,
        weights=None if official or seed is not None else model.weights,
        seed=seed,
        size=(model.spec.width, model.spec.height),
        cfg_sha256=model.cfg_sha256,
        weights_sha256=model.weights_sha256,
    )
