"""Runs a probe picture through a GPU runtime, and compares every raw value with the CPU's.

The CPU's values travel with the engine as its `REFERENCE` part, so a built file needs no weights
to be checked. The cache remembers a pass, for each batch size, GPU and driver.
"""

from __future__ import annotations

import hashlib
import io
import logging
import time
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from yolotrt.darknet.forward import Role, forward
from yolotrt.darknet.layers import INPUT
from yolotrt.darknet.model import Model
from yolotrt.darknet.ops import Array
from yolotrt.darknet.spec import Spec
from yolotrt.runtimes import cache
from yolotrt.runtimes.base import Parts, Runtime, RuntimeFailure
from yolotrt.runtimes.gpu import machine
from yolotrt.runtimes.gpu.kernels import DETAILS
from yolotrt.vision.letterbox import network_input
from yolotrt.vision.postprocess import find_candidates
from yolotrt.vision.video_picture import Orientation, VideoPicture

if TYPE_CHECKING:
    from yolotrt.export.graph import Formats

REFERENCE = "reference.npz"

_FP32_SHARE = 2e-4
"""Of the size of a head's values, the error that is always allowed."""
_FP16_FACTOR, _INT8_FACTOR = 16, 2
"""Times the error that rounding gives on the CPU. TensorRT may also add up products in FP16."""
_MOST_PLACES = 32
"""Of a batch that are checked, since each gives megabytes of rows."""
_SOURCES = ("darknet/**/*.py", "vision/letterbox.py", "runtimes/gpu/selfcheck.py")

log = logging.getLogger("yolotrt")


class CheckError(RuntimeFailure):
    """The GPU's values are not the CPU's."""


class Reference(NamedTuple):
    pixels: Any
    rows: Array
    """Every raw row that the pixels give in float32."""
    tolerances: Array
    """For each head, the root-mean-square error that the precision explains."""


def reference_part(model: Model, formats: Formats | None = None) -> bytes:
    """The `REFERENCE` for an engine in these number formats, or in float32; cached."""

    def make() -> dict[str, bytes]:
        file = io.BytesIO()
        np.savez(file, **compute_reference(model, formats)._asdict())
        return {REFERENCE: file.getvalue()}

    key = {
        "kind": "reference",
        **cache.model_key(model),
        "formats": formats and [sorted(formats.half), sorted(formats.scales.items())],
        "code": cache.source_digest(*_SOURCES),
    }
    return cache.cached(key, f"{model.spec}, the CPU's values for the self-check", make)[REFERENCE]


def compute_reference(model: Model, formats: Formats | None) -> Reference:
    spec, parameters = model.spec, model.parameters
    pixels = _video_probe(spec).bgr()
    if spec.channels == 1:
        pixels = np.ascontiguousarray(pixels[:, :, 1])
    tensor = network_input(pixels, spec)

    def rows(*hook: Any) -> Array:
        heads = forward(model.network, parameters, tensor, *hook)
        return find_candidates(spec, heads, (0, 0), -np.inf).values

    exact = rows()
    if exact.shape[0] != spec.rows or not np.isfinite(exact).all():
        raise CheckError(f"{spec.name} gives NaN or infinite values even in float32 on the CPU")
    tolerances = _FP32_SHARE * _by_head(spec, exact)
    if formats and (formats.half or formats.int8):
        tolerances += _FP16_FACTOR * _by_head(spec, rows(partial(_as_fp16, formats)) - exact)
    if formats and formats.int8:
        tolerances += _INT8_FACTOR * _by_head(spec, rows(partial(_as_int8, formats)) - exact)
    return Reference(pixels, exact, tolerances)


def _as_fp16(formats: Formats, layer: int, role: Role, values: Array) -> Array:
    rounded = layer == INPUT or layer in formats.half
    return values.astype(np.float16).astype(np.float32) if rounded else values


def _as_int8(formats: Formats, layer: int, role: Role, values: Array) -> Array:
    scales = {"convolved": formats.early, "output": formats.scales}
    scale: Any = scales.get(role, {}).get(layer)
    if role == "kernel" and layer in formats.int8:
        scale = np.maximum(np.abs(values).max((1, 2, 3), keepdims=True) / 127, 1e-12)
    return values if scale is None else np.rint(values / scale).clip(-128, 127) * scale


def _by_head(spec: Spec, rows: Array) -> Array:
    """The root mean square of each head's rows."""
    starts = np.cumsum([head.rows for head in spec.heads[:-1]], dtype=int)
    with np.errstate(all="ignore"):
        norms = [np.linalg.norm(part) / part.size**0.5 for part in np.split(rows, starts)]
    return np.array(norms, np.float32)


def _video_probe(spec: Spec) -> VideoPicture:
    """Detail of every size, as in a photograph, in a frame that leaves the letterbox a margin."""
    import av

    width, height = spec.width // 16 * 18 + 16, spec.height // 16 * 12 + 16
    random, planes = np.random.default_rng(0), np.zeros((3, height, width), np.float32)
    for block in (2, 4, 8, 16, 32, 64):
        noise = random.uniform(-1, 1, (3, height // block + 1, width // block + 1))
        planes += noise.repeat(block, 1).repeat(block, 2)[:, :height, :width] * block**0.5
    luma, chroma = 128 + 7 * planes[0], 128 + 2 * planes[1:, ::2, ::2]
    packed = np.concatenate([luma, chroma], axis=None).clip(16, 235).astype(np.uint8)
    frame = av.VideoFrame.from_ndarray(packed.reshape(-1, width), format="yuv420p")
    return VideoPicture(frame, Orientation())


def _probe_rows(runtime: Runtime, pixels: Any, batch: int) -> Iterator[tuple[str, Array]]:
    """The probe's rows at each place of a batch, between other pictures that must not leak in."""
    probes, rows = {"picture": pixels}, runtime.spec.rows
    # FFmpeg's colours differ between processors, and the reference may come from another.
    if np.array_equal((frame := _video_probe(runtime.spec)).bgr(), pixels):
        probes["video frame"] = frame
    staged = [runtime.stage(probe) for probe in probes.values()]
    other, places = runtime.stage(pixels.swapaxes(0, 1).copy()), min(batch, _MOST_PLACES)
    for turn, kind in enumerate([*probes, "picture"][:2]):
        mine = range(turn % places, places, 2)
        pictures = [staged[turn % len(staged)] if i in mine else other for i in range(places)]
        _, numbers, values = runtime.run(pictures, -np.inf, batch)
        order = numbers.argsort()
        if not np.array_equal(numbers[order], np.arange(places * rows)):
            raise CheckError("the self-check failed: rows are missing, or came twice")
        for place in mine:
            yield f"{kind} {place + 1} of {batch}", values[order[place * rows :][:rows]]


def check(runtime: Runtime, reference: Reference, batch: int) -> float:
    """Raise a `CheckError`, or give the largest error as a share of its tolerance."""
    spec, worst = runtime.spec, 0.0
    for what, rows in _probe_rows(runtime, reference.pixels, batch):
        errors = _by_head(spec, rows - reference.rows)
        for head, error, tolerance in zip(spec.heads, errors, reference.tolerances, strict=True):
            if not error <= tolerance:
                raise CheckError(
                    f"the self-check failed: for {what}, the head at layer {head.layer} is"
                    f" {error:.2g} from the CPU's values, where the precision explains"
                    f" {tolerance:.2g}"
                )
            worst = max(worst, float(error / tolerance) if error else 0)
    return worst


def check_once(runtime: Runtime, parts: Parts, batch: int) -> None:
    """Check a batch size that was just loaded from these parts, unless it has passed here before.

    Parts without a `REFERENCE` are not checked.
    """
    if (part := parts.get(REFERENCE)) is None:
        return

    def run() -> dict[str, bytes]:
        started = time.perf_counter()
        with np.load(io.BytesIO(part)) as arrays:
            worst = check(runtime, Reference(**arrays), batch)
        seconds = time.perf_counter() - started
        log.info("Self-check passed in %.2f s, at %.0f%% of its tolerance", seconds, 100 * worst)
        return {}

    key = {
        "kind": "check",
        "engine": [runtime.name, hashlib.sha256(part + parts[DETAILS]).hexdigest(), batch],
        "machine": [list(map(str, machine.find_gpus())), runtime.gpu, machine.driver_version()],
        "code": cache.source_digest("runtimes/gpu/**/*.py", "runtimes/gpu/**/*.cu"),
    }
    cache.cached(key, f"{runtime.spec}, {runtime.name}, batch {batch}: self-check passed", run)
