"""A video's frame as its decoder left it, which becomes BGR only if someone asks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import av


class Orientation(NamedTuple):
    """How a stored frame is made upright: first transposed, then flipped."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    def apply(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        pixels = pixels.swapaxes(0, 1) if self.transpose else pixels
        return pixels[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]


@dataclass(slots=True, eq=False)
class VideoPicture:
    """The frame may be on the GPU, as NV12."""

    frame: av.VideoFrame
    orientation: Orientation

    @property
    def nbytes(self) -> int:
        """About."""
        return self.frame.width * self.frame.height * 3 // 2

    def bgr(self) -> NDArray[np.uint8]:
        """The upright pixels, as OpenCV's `VideoCapture` gives them."""
        frame = self.frame
        if frame.format.name == "cuda":
            # FFmpeg rounds NV12 otherwise than planar YUV, and a download loses the colour tags.
            frame = frame.reformat(format="yuv420p")
            frame.colorspace, frame.color_range = self.frame.colorspace, self.frame.color_range
        pixels: Any = frame.to_ndarray(format="bgr24", interpolation="BICUBIC")
        return np.ascontiguousarray(self.orientation.apply(pixels))
