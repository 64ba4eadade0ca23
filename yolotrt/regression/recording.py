"""Makes golden files by running a real Darknet, or yolotrt itself."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from yolotrt import __version__, files
from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.model import DEFAULT_MODEL, Model, load_model
from yolotrt.darknet.network import Network, Size, read_cfg
from yolotrt.darknet.variants import find_variant
from yolotrt.detector import Detector, threshold
from yolotrt.errors import YoloTrtError
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.golden import (
    EXACT,
    LIBRARY,
    MAX_SEED,
    SNAPSHOT,
    Golden,
    GoldenModel,
    GoldenPicture,
    pixels_sha256,
    rounding_in,
)
from yolotrt.regression.seeded import write_weights
from yolotrt.text import printable
from yolotrt.vision.pictures import Pixels, read_picture

log = logging.getLogger("yolotrt")


@contextmanager
def open_model(
    model: files.PathLike | None,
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
    model = DEFAULT_MODEL if model is None else model
    with tempfile.TemporaryDirectory(prefix="yolotrt-seeded-") as folder:
        weights = Path(folder, f"seed-{seed}.weights")
        network = read_cfg(_cfg_file(model), size)
        fork = find_variant(darknet).fork if darknet else next(iter(network.forks), "pjreddie")
        write_weights(network, weights, seed, fork)
        yield load_model(model, weights, names, size, darknet)


def recorded_network(golden: Golden) -> Network | None:
    """The network of a golden file, if its cfg is at hand."""
    try:
        return read_cfg(_cfg_file(golden.model.cfg), golden.model.size)
    except YoloTrtError:
        return None


def _cfg_file(model: files.PathLike) -> files.PathLike:
    return BUILT_IN[model].cfg if isinstance(model, str) and model in BUILT_IN else model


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
    """Run Darknet over pictures, on the pixels that OpenCV would decode unless `own_decoder`.

    `seed` is that of the model's weights, if they are seeded.
    """
    conf, iou = thresholds(model, conf, iou)
    load_into(darknet, model)
    entries: list[GoldenPicture] = []
    decoded_otherwise = None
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
        if not entries:
            _warn_of_avx(darknet, model, run.input)
        entries.append(
            GoldenPicture(path, files.sha256(path), pixels_sha256(pixels), run.detections)
        )
    if decoded_otherwise:
        log.warning(
            "This Darknet's own decoder reads %s differently from OpenCV, so it was given OpenCV's"
            " pixels, as a build with OPENCV=1 would have. --own-decoder records it as it is.",
            printable(decoded_otherwise),
        )
    described, names = describe_model(model, seed), model.spec.names
    return Golden(LIBRARY, darknet.variant.name, described, conf, iou, EXACT, names, (*entries,))


def _warn_of_avx(darknet: Darknet, model: Model, tensor: NDArray[np.float32]) -> None:
    from yolotrt.regression import avx_maxpool  # ONNX is slow to import

    if darknet.has_layers and (pools := avx_maxpool.affected(model.network, model.variant)):
        outputs = [tensor, *darknet.run(tensor, layers=True).layers]
        for pool in pools:
            if avx_maxpool.shows_bug(model, pool, *outputs[pool.index : pool.index + 2]):
                log.warning("%s", avx_maxpool.cause(str(darknet.library), pools).text)
                return


def snapshot(detector: Detector, pictures: Iterable[Path], *, seed: int | None = None) -> Golden:
    """Record a detector's own results, at its thresholds. They prove nothing about Darknet."""
    model, spec = detector.model, detector.spec
    assert model is not None
    entries = []
    for path in pictures:
        pixels = read_picture(path, grey=spec.channels == 1)
        found = detector(pixels)
        entries.append(GoldenPicture(path, files.sha256(path), pixels_sha256(pixels), found))
    return Golden(
        source=SNAPSHOT,
        darknet=spec.darknet,
        model=describe_model(model, seed),
        conf=detector.conf,
        iou=detector.iou,
        rounding=rounding_in(spec),
        names=spec.names,
        pictures=tuple(entries),
        made_with=f"yolotrt {__version__} on {detector.runtime}, {detector.precision}",
    )


def _decodes_alike(darknet: Darknet, path: Path, pixels: Pixels) -> bool:
    # pjreddie's stb_image exits on a format that it does not know, and would end the recording.
    with files.reading(path) as file:
        common = file.read(4).startswith((b"\xff\xd8", b"\x89PNG"))
    return not common or np.array_equal(darknet.decode(path), pixels)


def describe_model(model: Model, seed: int | None) -> GoldenModel:
    """What a golden file needs to find the model again, and to notice that it has changed."""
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
