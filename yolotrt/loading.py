"""Opens a runtime from a `Detector`'s options."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from yolotrt.darknet import catalog
from yolotrt.darknet.model import Model, load_model
from yolotrt.darknet.names import class_names
from yolotrt.darknet.network import Size, parse_size
from yolotrt.darknet.precision import Precision
from yolotrt.darknet.spec import Spec
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike
from yolotrt.runtimes import Runtime, choose_runtime
from yolotrt.runtimes.archive import is_archive
from yolotrt.runtimes.base import Parts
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
    batch: int = 1,
) -> Precision:
    """For INT8, this reads a saved calibration, or makes one that suits the engine for `batch`."""
    check_int8_options(precision, calibration=calibration, budget=budget)
    if calibration is None:
        return Precision(precision or "fp32")
    from yolotrt.quantization import calibrate

    return Precision(
        "int8", calibrate(model, calibration, runtime, device, budget, (batch,)).scales
    )


def check_int8_options(precision: str | None, **given: object) -> None:
    for option, value in given.items():
        if value is not None and precision != "int8":
            raise YoloTrtError(
                f"{option.replace('_', '-')} is for int8, not {precision or 'fp32'}; give"
                " --precision int8"
            )


def _open_compiled(
    kind: type[Runtime],
    model: Model,
    precision: str | None,
    calibration: Any,
    device: int,
    budget: float | None,
) -> tuple[str, Runtime]:
    """A wide INT8 engine rounds otherwise, so it faces the accuracy gate when first needed."""
    gated = False
    if calibration is not None:
        from yolotrt.quantization.calibration import is_saved
        from yolotrt.quantization.pictures import listed

        calibration = listed(calibration)
        gated = not is_saved(calibration)
    choose = partial(choose_precision, model, precision, calibration, kind.name, device, budget)
    first = choose()

    def compile_for(batch: int) -> Parts:
        return kind.compile(model, choose(batch) if gated and batch > 1 else first, device, batch)

    return first.name, kind(model.spec, compile_for(1), device, compile_for)


def load(
    model: PathLike | Model | None,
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
    if (
        model is None
        or isinstance(model, Model)
        or model in list(catalog.BUILT_IN)
        or not is_archive(model)
    ):
        if runtime != "auto":
            choose_runtime(runtime, device)  # it fails sooner than a download does
        if not isinstance(model, Model):
            model = load_model(model, weights, names, size, darknet)
        kind = choose_runtime(runtime, device, model, precision)
        opening = partial(_open_compiled, kind, model, precision, calibration, device, budget)
        return Loaded(model, model.spec, opening)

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
            f"{model}: was built for --runtime {built.runtime}, which cannot run: {error}"
        ) from error
    built.check_fits(model, kind.target(device))
    return Loaded(None, spec, lambda: (built.precision, kind(spec, built.parts, device, None)))
