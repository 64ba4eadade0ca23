"""The resizes that pipelines use in place of their Darknet's."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from yolotrt.darknet.spec import Spec
from yolotrt.regression.causes import Cause
from yolotrt.vision.letterbox import network_input
from yolotrt.vision.pictures import Pixels

Resize = Callable[[Pixels, tuple[int, int]], NDArray[Any]]

_OPENCV_MODES = ("NEAREST", "CUBIC", "AREA", "LANCZOS4")
_DESCRIPTIONS = {
    "darknet": "bilinear with aligned corners, in float32",
    "opencv": "cv2.INTER_LINEAR",
}
"""By `Spec.resize`."""

NOT_TRIED = Cause(
    "not-tried",
    f"not tried, since they need OpenCV: cv2.INTER_{', INTER_'.join(_OPENCV_MODES)} and half-pixel"
    " bilinear in floats; run: pip install 'yolotrt[opencv]'",
)


def opencv() -> Any:
    """The user's own cv2 module, or None if there is none that loads."""
    try:
        return importlib.import_module("cv2")
    except ImportError:
        return None


def darknet_resize(spec: Spec, pixels: Pixels, size: tuple[int, int]) -> NDArray[Any]:
    """The resize of the Darknet that `spec` matches, as BGR levels from 0 to 255."""
    stretched = replace(spec, letterbox=False, width=size[0], height=size[1])
    return network_input(pixels, stretched)[::-1].transpose(1, 2, 0) * 255


def other_resizes(spec: Spec) -> Iterator[tuple[Cause, Resize]]:
    """Each resize to try, with the cause to give if it fits."""

    def cause(name: str) -> Cause:
        text = f"it is resized with {name}: Darknet's is {_DESCRIPTIONS[spec.resize]}"
        return Cause("interpolation", text)

    def with_opencv(flag: int, kind: type, pixels: Pixels, size: tuple[int, int]) -> Any:
        return cv2.resize(pixels.astype(kind, copy=False), size, interpolation=flag)

    def with_pillow(flag: Image.Resampling, pixels: Pixels, size: tuple[int, int]) -> Any:
        return np.asarray(Image.fromarray(np.ascontiguousarray(pixels)).resize(size, flag))

    other = replace(spec, resize="opencv" if spec.resize == "darknet" else "darknet")
    yield cause(_DESCRIPTIONS[other.resize]), partial(darknet_resize, other)
    if cv2 := opencv():
        for name in _OPENCV_MODES:
            flag = getattr(cv2, f"INTER_{name}")
            yield cause(f"cv2.INTER_{name}"), partial(with_opencv, flag, np.uint8)
        in_floats = partial(with_opencv, cv2.INTER_LINEAR, np.float32)
        yield cause("half-pixel bilinear, in floats"), in_floats
    for name in ("BILINEAR", "NEAREST", "BICUBIC", "LANCZOS"):
        yield cause(f"Pillow's {name}"), partial(with_pillow, Image.Resampling[name])
    if spec.resize == "darknet":
        eight_bits = Cause("8-bit", "it is cut to 8 bits after the resize: Darknet keeps float32")
        yield eight_bits, lambda pixels, size: np.rint(darknet_resize(spec, pixels, size))
        yield eight_bits, lambda pixels, size: np.floor(darknet_resize(spec, pixels, size))
