"""A cfg, its weights and names, and the Darknet to match."""

from __future__ import annotations

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from yolotrt.darknet import catalog
from yolotrt.darknet.cfg import MAX_BYTES, quoted, some
from yolotrt.darknet.layers import Parameters
from yolotrt.darknet.names import class_names
from yolotrt.darknet.network import Network, Size, read_cfg
from yolotrt.darknet.spec import Spec
from yolotrt.darknet.spelling import safe_suggestion
from yolotrt.darknet.variants import Variant, find_variant
from yolotrt.darknet.weights import ALEXEYAB_VERSION, check_length, read_arrays, read_header
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, file_stamp, sha256

DEFAULT_MODEL = "yolov3"

log = logging.getLogger("yolotrt")


@dataclass(frozen=True, eq=False)
class Model:
    """The weights are read only when asked for, which a cached engine never does."""

    name: str
    cfg: Path
    cfg_sha256: str
    weights: Path
    weights_stamp: tuple[int, ...]
    network: Network
    variant: Variant
    spec: Spec

    @cached_property
    def weights_sha256(self) -> str:
        digest = sha256(self.weights)
        self._check_unchanged()
        return digest

    @property
    def parameters(self) -> Parameters:
        arrays = read_arrays(self.weights, self.network, self.variant)
        self._check_unchanged()
        return Parameters(arrays, self.variant)

    def _check_unchanged(self) -> None:
        """The hash keys the cache, so it must be of the bytes that engines are built from."""
        if file_stamp(self.weights) != self.weights_stamp:
            raise YoloTrtError(f"{self.weights}: changed since it was loaded; load the model again")


def load_model(
    model: PathLike | None = None,
    weights: PathLike | None = None,
    names: PathLike | None = None,
    size: Size | None = None,
    darknet: str | None = None,
) -> Model:
    """Read and check a model, without running it.

    Args:
        model: A cfg, or the name of a built-in model. The default is yolov3.
        weights: By default the cfg's namesake, or the built-in model's, downloaded if need be.
        names: A .names or .data file. By default the cfg's namesake, or the class numbers.
        size: The network's input, as 608, "544x288" or (544, 288). By default the cfg's.
        darknet: The Darknet to match. By default the one that the files suggest.

    Example:
        model = load_model("my.cfg", "backup/my_best.weights", size=608)
    """
    if model is None:
        return _load_default(weights, names, size, darknet)
    for option, path in (("model", model), ("weights", weights or ""), ("names", names or "")):
        if not isinstance(path, str | os.PathLike):
            raise YoloTrtError(f"{option} is a {type(path).__name__}; give the path of a file")
    variant = None if darknet is None else find_variant(darknet)
    built_in = catalog.BUILT_IN.get(model) if isinstance(model, str) else None
    if not built_in and not os.path.exists(model):
        raise YoloTrtError(
            f"{model}: no such file or model;{safe_suggestion(str(model), catalog.BUILT_IN)} give"
            f" a cfg, a file that `build` wrote, or one of {', '.join(catalog.BUILT_IN)}"
        )
    if not built_in and os.path.isfile(model) and os.path.getsize(model) > MAX_BYTES:
        raise YoloTrtError(
            f"{model}: is over the limit of {MAX_BYTES:,} bytes for a cfg; give the cfg as --model"
            " and its weights as --weights, not an ONNX or built file"
        )
    cfg = built_in.cfg if built_in else Path(model)
    network = read_cfg(cfg, size)
    if names is None:
        names = built_in.names if built_in else _namesake(cfg, ".names")
    labels = class_names(names, network.heads[0].classes)
    official = built_in.sha256 if built_in and weights is None else None
    if weights is None:
        weights = catalog.fetch_weights(str(model)) if built_in else _namesake(cfg, ".weights")
    if weights is None:
        raise YoloTrtError(f"{cfg}: has no {cfg.stem}.weights beside it; give --weights")

    weights = Path(weights)
    stamp, header = file_stamp(weights), read_header(weights)
    variant = variant or _likely_variant(network, header.version)
    _check_variant(cfg, network, variant)
    check_length(weights, header, network, variant.fork)
    name = str(model) if built_in else cfg.stem
    spec = describe(name, network, variant, labels)
    if network.ignored:
        _warn_of_ignored(cfg, network)
    if spec.kind == "new_coords":
        _check_logistic(cfg, network)
    loaded = Model(name, cfg, sha256(cfg), weights, stamp, network, variant, spec)
    if official and loaded.weights_sha256 != official:
        log.warning(
            "%s: is not the official file, by its SHA-256; delete it to have that downloaded, or"
            " name it with --weights",
            weights,
        )
    return loaded


def _load_default(
    weights: PathLike | None, names: PathLike | None, size: Size | None, darknet: str | None
) -> Model:
    """Weights do not say which model they are for, so giving them alone is often a slip."""
    if weights is None:
        return load_model(DEFAULT_MODEL, weights, names, size, darknet)
    note = f"no --model was given, so the model defaulted to {DEFAULT_MODEL}"
    try:
        model = load_model(DEFAULT_MODEL, weights, names, size, darknet)
    except YoloTrtError as error:
        raise YoloTrtError(f"{error} ({note}; give --model {_likely_model(weights)})") from error
    log.info("%s: %s", weights, note)
    return model


def _likely_model(weights: PathLike) -> PathLike:
    with suppress(OSError, TypeError):
        length = os.path.getsize(weights)
        fitting = (name for name, model in catalog.BUILT_IN.items() if model.size == length)
        if found := _namesake(Path(weights), ".cfg") or next(fitting, None):
            return found
    return "with the cfg of these weights"


def _check_variant(cfg: Path, network: Network, variant: Variant) -> None:
    """Fail where the Darknet to match would ignore or misread part of the cfg."""
    for fork, need in network.forks.items():
        if fork != variant.fork:
            remedy = (
                "no Darknet runs this cfg" if len(network.forks) > 1 else f"use --darknet {fork}"
            )
            raise YoloTrtError(
                f"{need} works only in {fork}'s Darknet, not {variant.name}; {remedy}"
            )
    lacking = [f"{cfg}:{x.line}: [{x.kind}]" for x in network.layers if x.kind in variant.lacks]
    if network.input.channels == 1 and "grey" in variant.lacks:
        lacking.append(f"{cfg}: channels=1")
    if lacking:
        raise YoloTrtError(
            f"{lacking[0]} does not work in {variant.name}'s Darknet; use --darknet {variant.fork}"
        )


def _warn_of_ignored(cfg: Path, network: Network) -> None:
    first: dict[str, int] = {}
    for line, word in sorted(network.ignored.items()):
        first.setdefault(word, line)
    words = [f"{quoted(word)} (line {line})" for word, line in first.items()]
    log.warning("%s: ignoring, as Darknet does: %s", cfg, some(words, 30))


def _check_logistic(cfg: Path, network: Network) -> None:
    for head in network.heads:
        if network.layers[head.index - 1].activation != "logistic":
            log.warning(
                "%s:%d: new_coords=1 applies no sigmoid, so as in Darknet, scores and boxes make"
                " sense only with activation=logistic in the layer before each [yolo]",
                cfg,
                head.line,
            )
            return


def namesakes(cfg: PathLike) -> list[Path | None]:
    """The weights and names beside a cfg, which serve unless others are given."""
    return [_namesake(Path(cfg), suffix) for suffix in (".weights", ".names")]


def _namesake(cfg: Path, suffix: str) -> Path | None:
    path = cfg.parent / (cfg.stem + suffix)
    return path if os.path.isfile(path) else None


def _likely_variant(network: Network, version: tuple[int, int, int]) -> Variant:
    alexeyab = (
        version == ALEXEYAB_VERSION
        or "alexeyab" in network.forks
        or network.heads[-1].nms_beta is not None
    )
    return find_variant("alexeyab" if alexeyab else "pjreddie")


def describe(name: str, network: Network, variant: Variant, names: tuple[str, ...]) -> Spec:
    last, alexeyab = network.heads[-1], variant.fork == "alexeyab"
    obeys_cfg = alexeyab and variant.resize == "darknet"
    return Spec(
        name=name,
        darknet=variant.name,
        width=network.input.width,
        height=network.input.height,
        channels=network.input.channels,
        letterbox=network.letter_box if obeys_cfg else not alexeyab,
        kind=last.decoding(variant.fork),
        heads=tuple(head.spec() for head in network.heads),
        nms_beta=last.nms_beta if obeys_cfg else None,
        names=names,
        resize=variant.resize,
        whole_pixels=variant.whole_pixels,
    )
