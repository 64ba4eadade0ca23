"""Makes golden files: by running a real Darknet, from what one has written, or from yolotrt."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from yolotrt import __version__, checked_json, files
from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.model import DEFAULT_MODEL, Model, load_model
from yolotrt.darknet.network import Network, Size, read_cfg
from yolotrt.darknet.variants import find_variant
from yolotrt.detector import Detector, threshold
from yolotrt.errors import YoloTrtError
from yolotrt.media.listing import listed
from yolotrt.media.source import Source
from yolotrt.regression import imported
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.golden import (
    EXACT,
    IMPORTED,
    LIBRARY,
    MAX_SEED,
    SNAPSHOT,
    Golden,
    GoldenModel,
    GoldenPicture,
    Tolerance,
    detections_from,
    pixels_sha256,
    rounding_in,
)
from yolotrt.regression.seeded import write_weights
from yolotrt.text import counted, printable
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
    described, names = _described(model, seed), model.spec.names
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
        model=_described(model, seed),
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
    _check_importable(output, path, len(names))
    conf = max(conf, output.lowest_conf)
    by_name: dict[str, list[Path]] = {}
    for picture in pictures:
        by_name.setdefault(picture.name, []).append(picture)

    entries, longest_side = [], 1
    for written, _, rows in output.entries:
        picture = _find_picture(str(written), path, by_name)
        height, width = read_picture(picture).shape[:2]
        found = detections_from(rows, names, width, height)
        if output.relative:
            found.xyxy *= np.array([width, height] * 2, np.float32)
            longest_side = max(longest_side, width, height)
        entries.append(GoldenPicture(picture, files.sha256(picture), None, found))
    if unused := sorted(set(pictures) - {entry.path for entry in entries}):
        log.warning(
            "%s: has no results for %s of those given, such as %s",
            path,
            counted(len(unused), "picture"),
            unused[0],
        )
    scores = np.concatenate([entry.detections.confidence for entry in entries])
    if (lowest := scores.min(initial=1)) < conf - output.rounding.score - 1e-6:
        raise YoloTrtError(
            f"{path}: holds a score of {lowest:.3g}, under the threshold of {conf:g}; give"
            " Darknet's -thresh as --conf"
        )
    rounding = Tolerance(output.rounding.score, round(output.rounding.pixels * longest_side, 6))
    described = _described(model, seed)
    return Golden(output.source, "alexeyab", described, conf, iou, rounding, names, (*entries,))


def _check_importable(output: imported.Output, path: Path, classes: int) -> None:
    remedy = (
        "give what AlexeyAB's `darknet detector test` writes for this model with -out, or prints"
        " with -ext_output"
    )
    if not output.entries:
        raise YoloTrtError(f"{path}: holds no picture's results; {remedy}")
    if output.source not in IMPORTED:
        raise YoloTrtError(f"{path}: is in {output.source} format; {remedy}")
    for index, (name, _, rows) in enumerate(output.entries):
        if name is None:
            raise checked_json.wrong(path, f"[{index}]", "has no `filename`", remedy)
        for number, (class_id, score, _) in enumerate(rows):
            place = f"[{index}].objects[{number}]"
            if np.isnan(score):
                raise checked_json.wrong(path, place, "has no `confidence`", remedy)
            if not 0 <= class_id < classes:
                fault = f"expected a class from 0 to {classes - 1}, got {class_id}"
                raise checked_json.wrong(path, f"{place}.class_id", fault, remedy)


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
