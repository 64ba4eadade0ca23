"""Opens a runtime from a `Detector`'s options."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from yolotrt.darknet import catalog
from yolotrt.darknet.model import Model, load_model
from yolotrt.darknet.names import class_names
from yolotrt.darknet.network import Size, parse_size
from yolotrt.darknet.precision import Precision
from yolotrt.darknet.spec import Spec
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike
from yolotrt.runtimes import Runtime, choose_runtime, open_runtime
from yolotrt.runtimes.archive import is_archive
from yolotrt.runtimes.built import Built


class Loaded(NamedTuple):
    model: Model | None
    spec: Spec
    open_runtime: Callable[[], tuple[str, Runtime]]
    """Calibrates and builds if need be, which is slow. Gives the precision and the runtime."""


def choose_precision(
    model: Model,
    precision: str | None,
    calibration: Any,
    runtime: str,
    device: int,
    budget: float | None = None,
    save_calibration: PathLike | None = None,
) -> Precision:
    """For INT8, this calibrates or reads an earlier calibration."""
    given = {"calibration": calibration, "budget": budget, "save-calibration": save_calibration}
    for option, value in given.items():
        if value is not None and precision != "int8":
            raise YoloTrtError(
                f"{option} is for int8, not {precision or 'fp32'}; give --precision int8"
            )
    if calibration is None:
        return Precision(precision or "fp32")
    from yolotrt.quantization import find_scales

    scales = find_scales(model, calibration, runtime, device, budget, save_calibration)
    return Precision("int8", scales)


def load(
    model: PathLike | Model,
    weights: PathLike | None,
    names: PathLike | None,
    size: Size | None,
    darknet: str | None,
    runtime: str,
    precision: str | None,
    calibration: Any,
    device: int,
    budget: float | None = None,
) -> Loaded:
    if isinstance(model, Model):
        given = {"weights": weights, "names": names, "size": size, "darknet": darknet}
        if ignored := [option for option, value in given.items() if value is not None]:
            raise YoloTrtError(
                f"{' and '.join(ignored)} cannot change a model that is loaded already; give"
                f" {'them' if len(ignored) > 1 else 'it'} to load_model, or give Detector the cfg"
            )
    if isinstance(model, Model) or model in list(catalog.BUILT_IN) or not is_archive(model):
        kind = choose_runtime(runtime, device)  # it fails sooner than a download does
        loaded = (
            model if isinstance(model, Model) else load_model(model, weights, names, size, darknet)
        )

        def open_compiled() -> tuple[str, Runtime]:
            chosen = choose_precision(loaded, precision, calibration, kind.name, device, budget)
            return chosen.name, open_runtime(kind, loaded, chosen, device)

        return Loaded(loaded, loaded.spec, open_compiled)

    built = Built.read(model)
    spec = built.spec
    for option, asked, fixed in (
        ("weights", weights, "its own"),
        ("calibration", None if calibration is None else "another", "its own"),
        ("budget", budget, "its own"),
        ("size", size and "{}x{}".format(*parse_size(size)), f"{spec.width}x{spec.height}"),
        ("darknet", darknet, spec.darknet),
        ("runtime", None if runtime == "auto" else runtime, built.runtime),
        ("precision", precision, built.precision),
    ):
        if asked not in (None, fixed):
            raise YoloTrtError(
                f"{model}: was built with {fixed} as {option}, not {asked}; leave --{option} out,"
                " or build it again"
            )
    if names is not None:
        spec = replace(spec, names=class_names(names, len(spec.names)))
    try:
        kind = choose_runtime(built.runtime, device)
    except YoloTrtError as error:
        raise YoloTrtError(
            f"{model}: holds a TensorRT engine, which cannot run: {error}"
        ) from error
    built.check_fits(model, kind.target(device))
    return Loaded(None, spec, lambda: (built.precision, kind(spec, built.parts, device, None)))
