"""Why a picture's pixels or its network input differ: tries the usual mistakes, and keeps the
simplest set of them that reproduces the other side."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags

from yolotrt import files
from yolotrt.darknet.spec import Spec
from yolotrt.regression.causes import Cause
from yolotrt.regression.comparison.resizes import NOT_TRIED, darknet_resize, opencv, other_resizes
from yolotrt.regression.comparison.sides import Tensor
from yolotrt.vision import decoding
from yolotrt.vision.letterbox import FILL, Placement, network_input, placement
from yolotrt.vision.pictures import Pixels, read_picture

BGR = Cause("bgr", "red and blue are swapped: Darknet takes RGB, and OpenCV gives BGR")
HWC = Cause("hwc", "the layout is HWC, with the channels interleaved: Darknet takes CHW planes")
EXIF = Cause("exif", "one side turns the picture as its EXIF says, and the other does not")
UNKNOWN = Cause("unknown", "none of the usual mistakes explains it; is it the same picture?")

_EXACT = 1e-4
_UNEXPLAINED = 0.35
"""The share of the other side's contrast that may be left over, for a fit to count."""
_SAMPLES = 96
_UNDOING = {2: 2, 3: 3, 4: 4, 5: 5, 6: 8, 7: 7, 8: 6}
"""For each EXIF orientation that turns a picture, the one that turns it back."""


def explain_pixels(path: Path, reference: Pixels, other: Pixels) -> list[Cause]:
    upright, stored = _decodings(path, reference)
    if stored is not None and _is_like(reference, upright) != _is_like(other, upright):
        return [EXIF]
    if reference.shape != other.shape:
        return [UNKNOWN]
    if other.ndim == 3 and _gap(reference, other[..., ::-1]) < _gap(reference, other) / 2:
        return [BGR]
    if _gap(reference, other) < 0.5:
        text = "the decoders round differently: Darknet without OpenCV uses stb_image, not libjpeg"
        return [Cause("decoder", text)]
    if _is_like(reference, other):
        return [Cause("resaved", "the picture was saved again with loss, or slightly edited")]
    return [UNKNOWN]


def _decodings(path: Path, like: Pixels) -> tuple[Pixels, Pixels | None]:
    """The picture with its EXIF rotation, and without it if it has one."""
    upright = read_picture(path, grey=like.ndim == 2)
    with files.reading(path) as file:
        try:
            turn = _UNDOING[decoding.open_header(file, path).getexif()[ExifTags.Base.Orientation]]
        except Exception:  # most files have no orientation, and broken EXIF fails in many ways
            return upright, None
    return upright, decoding.upright(upright, turn)


def level_gaps(first: Pixels, second: Pixels) -> Pixels:
    return np.maximum(first, second) - np.minimum(first, second)


def _gap(first: Pixels, second: Pixels) -> float:
    return float(level_gaps(first, second).mean())


def _is_like(first: Pixels, second: Pixels) -> bool:
    return first.shape == second.shape and _gap(first, second) < 8


@dataclass(frozen=True)
class _Fit:
    """One guess at how the other side was made, and how much of that side it leaves over."""

    causes: tuple[Cause, ...]
    pixels: Pixels
    place: Placement
    planes: Tensor
    """The other side's input, with the guessed layout and channel order undone."""
    gain: NDArray[np.float64]
    offset: NDArray[np.float64]
    residual: float

    @property
    def cost(self) -> float:
        """Each further mistake has to earn its place."""
        return (self.residual + _EXACT) * 1.2 ** len(self.causes)


def explain_input(
    path: Path, pixels: Pixels, spec: Spec, reference: Tensor, other: Tensor
) -> list[Cause]:
    """Why `other` is not `reference`, where one of them is Darknet's input for `pixels`."""
    if not (np.isfinite(reference).all() and np.isfinite(other).all()):
        return [Cause("nan", "it holds NaN or infinity, as Darknet's does for a side under 2 px")]
    right = network_input(pixels, spec)
    if np.abs(other - right).max() < np.abs(reference - right).max():
        other = reference
    guesses = [
        fit
        for turned, source in _sources(path, pixels)
        for fit in _guesses(turned, source, spec, other)
    ]
    # Another interpolation can hide a one-pixel misplacement, so a few guesses go on.
    guesses = sorted(guesses, key=lambda fit: fit.cost)[:3]
    guesses += [
        _fit((*fit.causes, cause), fit.pixels, fit.place, fit.planes, resized)
        for fit in guesses
        if fit.residual > _EXACT
        for cause, resize in other_resizes(spec)
        for resized in [resize(fit.pixels, (fit.place.width, fit.place.height))]
    ]
    best = min(guesses, key=lambda fit: fit.cost)
    not_tried = [NOT_TRIED] if best.residual > _EXACT and not opencv() else []
    if best.residual > _UNEXPLAINED:
        return [UNKNOWN, *not_tried]
    causes = [*best.causes, *_range(best), *_fill(best)]
    if best.residual > 10 * _EXACT:
        text = "the picture may have been decoded otherwise, saved again, or resized twice"
        causes.append(Cause("remainder", f"{best.residual:.1%} of its contrast is left: {text}"))
    elif not causes:
        causes = _last_row(best, np.abs(other - right))
    return (causes or [UNKNOWN]) + not_tried


def is_letterboxed(pixels: Pixels, spec: Spec, tensor: Tensor) -> bool:
    """Whether an input holds the picture letterboxed. In doubt, it is as `spec` says."""
    best = min(_guesses((), pixels, spec, tensor), key=lambda fit: fit.cost)
    otherwise = any(cause.name in ("stretch", "letterbox") for cause in best.causes)
    return spec.letterbox != (otherwise and best.residual <= _UNEXPLAINED)


def _guesses(
    causes: tuple[Cause, ...], pixels: Pixels, spec: Spec, tensor: Tensor
) -> Iterator[_Fit]:
    for placed, place in _placements(spec, pixels):
        resized = darknet_resize(spec, pixels, (place.width, place.height))
        for laid, planes in _layouts(tensor):
            yield _fit((*causes, *placed, *laid), pixels, place, planes, resized)


def _sources(path: Path, pixels: Pixels) -> Iterator[tuple[tuple[Cause, ...], Pixels]]:
    yield (), pixels
    upright, stored = _decodings(path, pixels)
    if stored is not None:
        yield (EXIF,), stored if _is_like(pixels, upright) else upright


def _placements(spec: Spec, pixels: Pixels) -> Iterator[tuple[tuple[Cause, ...], Placement]]:
    height, width = pixels.shape[:2]
    boxed, stretched = (
        placement(replace(spec, letterbox=letterbox), width, height) for letterbox in (True, False)
    )
    scale = min(spec.width / width, spec.height / height)
    wide, high = max(round(width * scale), 2), max(round(height * scale), 2)
    rounded = Placement(wide, high, (spec.width - wide) // 2, (spec.height - high) // 2)
    in_corner = Cause("placement", "the picture lies in the top left corner: Darknet centres it")
    rounds = Cause("placement", "the letterboxed size is rounded: Darknet rounds it down")
    fits: tuple[Cause, ...] = ()
    if spec.letterbox:
        text = f"the picture is stretched: {spec.darknet}'s Darknet letterboxes it for this cfg"
        options = [((), boxed), ((Cause("stretch", text),), stretched)]
    else:
        text = f"the picture is letterboxed: {spec.darknet}'s Darknet stretches it for this cfg"
        fits = (Cause("letterbox", text),)
        options = [((), stretched), (fits, boxed)]
    options.append(((*fits, in_corner), Placement(boxed.width, boxed.height, 0, 0)))
    options.append(((*fits, rounds), rounded))
    for number, (causes, place) in enumerate(options):
        if all(place != earlier for _, earlier in options[:number]):
            yield causes, place


def _layouts(tensor: Tensor) -> Iterator[tuple[tuple[Cause, ...], Tensor]]:
    yield (), tensor
    channels, height, width = tensor.shape
    if channels == 3:
        planes = tensor.reshape(height, width, channels).transpose(2, 0, 1)
        yield from (((BGR,), tensor[::-1]), ((HWC,), planes), ((HWC, BGR), planes[::-1]))


def _fit(
    causes: tuple[Cause, ...], pixels: Pixels, place: Placement, planes: Tensor, bgr: NDArray[Any]
) -> _Fit:
    """Fit each plane as a gain and an offset of the resized picture, on a grid of samples.

    The last row is left out, since Darknet's is black at some sizes.
    """
    rows = np.linspace(0, place.height - 2, min(place.height - 1, _SAMPLES)).astype(int)[:, None]
    columns = np.linspace(0, place.width - 1, min(place.width, _SAMPLES)).astype(int)
    samples = bgr[rows, columns].reshape(rows.size * columns.size, -1)
    x = samples.T[::-1].astype(np.float64) / 255
    y = planes[:, rows + place.top, columns + place.left].reshape(len(planes), -1)
    y = y.astype(np.float64)
    dx, dy = x - x.mean(axis=1, keepdims=True), y - y.mean(axis=1, keepdims=True)
    gain = (dx * dy).sum(axis=1) / np.maximum((dx * dx).sum(axis=1), 1e-12)
    left_over = ((dy - gain[:, None] * dx) ** 2).sum()
    residual = float(np.sqrt(left_over / (dy * dy).sum())) if dy.any() else np.inf
    offset = y.mean(axis=1) - gain * x.mean(axis=1)
    return _Fit(causes, pixels, place, planes, gain, offset, residual)


def _range(fit: _Fit) -> list[Cause]:
    def near(black: float, white: float) -> bool:
        slack = (white - black) * (1e-4 + fit.residual)
        ends = np.concatenate([fit.offset - black, fit.offset + fit.gain - white])
        return bool(np.abs(ends).max() <= slack)

    if near(0, 1):
        return []
    if near(0, 255):
        return [Cause("0-255", "the values run from 0 to 255: Darknet divides them by 255")]
    black, white = (
        "/".join(dict.fromkeys(f"{round(value, 3) + 0:.4g}" for value in ends))
        for ends in (fit.offset, fit.offset + fit.gain)
    )
    text = f"the values are normalised, black to {black} and white to {white}"
    return [Cause("normalised", f"{text}: Darknet's run from 0 to 1, with no mean taken off")]


def _fill(fit: _Fit) -> list[Cause]:
    padding, place = np.ones(fit.planes.shape[1:], bool), fit.place
    padding[place.top : place.top + place.height, place.left : place.left + place.width] = False
    if not padding.any() or not fit.gain.all():
        return []
    fill = np.median(fit.planes[:, padding].astype(np.float64), axis=1)
    if _range(fit):
        fill = (fill - fit.offset) / fit.gain
    if np.abs(fill - FILL).max() <= _EXACT + bool(_range(fit)) * fit.residual:
        return []
    value = round(float(fill.mean()), 4) + 0
    return [
        Cause("fill", f"the padding is {value:.3g}, or {value * 255:.0f}/255: Darknet's is 0.5")
    ]


def _last_row(fit: _Fit, difference: Tensor) -> list[Cause]:
    rows = np.flatnonzero(difference.max(axis=(0, 2)) > _EXACT).tolist()
    if rows != [fit.place.top + fit.place.height - 1]:
        return []
    text = "only the picture's last row differs, which Darknet's resize darkens at this height"
    return [Cause("last-row", text)]
