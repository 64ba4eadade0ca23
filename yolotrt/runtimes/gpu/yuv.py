"""The whole-number formula by which the letterbox kernel turns YUV 4:2:0 into FFmpeg's RGB bytes.

With y = (8Y - luma_offset) * luma >> 16, u = 8U - 1024 and v = 8V - 1024, red is
y + (v * red_v >> 16), and green and blue are alike. FFmpeg rounds otherwise on some processors, so
a formula is used only after it has reproduced FFmpeg's own conversion on this machine.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from yolotrt.vision.video_picture import Orientation, VideoPicture

_RED_AND_BLUE_WEIGHTS = ((0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593))
"""In luma, by BT.601, BT.709 and BT.2020."""
_PROBE_ROWS = 32


class Formula(NamedTuple):
    luma_offset: int
    luma: int
    blue_u: int
    green_u: int
    green_v: int
    red_v: int

    def bgr(self, planes: list[Any]) -> Any:
        y, u, v = (8 * plane.astype(np.int32) for plane in planes)
        u, v = (chroma.repeat(2, 0).repeat(2, 1) - 1024 for chroma in (u, v))
        green = (u * self.green_u >> 16) + (v * self.green_v >> 16)
        colours = np.dstack([u * self.blue_u >> 16, green, v * self.red_v >> 16])
        return (colours + ((y - self.luma_offset) * self.luma >> 16)[:, :, None]).clip(0, 255)


def _formula(red: float, blue: float, full_range: bool) -> Formula:
    luma, chroma = (8192, 8192) if full_range else (8192 * 255 / 219, 8192 * 255 / 224)
    blue_u, red_v, green = 2 * (1 - blue) * chroma, 2 * (1 - red) * chroma, 1 - red - blue
    gains = (luma, blue_u, -blue_u * blue / green, -red_v * red / green, red_v)
    return Formula(0 if full_range else 128, *map(round, gains))


@lru_cache(64)
def find_formula(layout: str, width: int, colorspace: int, color_range: int) -> Formula | None:
    """The one that gives FFmpeg's bytes for such frames, if there is one."""
    import av

    probe = av.VideoFrame(width, _PROBE_ROWS, layout)
    probe.colorspace, probe.color_range = colorspace, color_range
    planes, random = [], np.random.default_rng(0)
    for plane in probe.planes:
        noise = random.integers(0, 256, (plane.height, plane.line_size), np.uint8)
        plane.update(noise.tobytes())
        planes.append(noise[:, : plane.width])
    expected = VideoPicture(probe, Orientation()).bgr()
    formulas = (_formula(*kind, full) for kind in _RED_AND_BLUE_WEIGHTS for full in (False, True))
    return next((one for one in formulas if np.array_equal(one.bgr(planes), expected)), None)
