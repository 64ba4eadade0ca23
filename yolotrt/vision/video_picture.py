"""A video's frame as its decoder left it, which becomes BGR only if someone asks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolotrt.errors import YoloTrtError

if TYPE_CHECKING:
    import av

    _Converter = Callable[[av.VideoFrame], av.VideoFrame]

# Transfer characteristics and primaries, by their numbers in H.273.
_HDR = (16, 18)
_WIDE_GAMUTS = (8, 9, 10, 11, 12, 22)


class Orientation(NamedTuple):
    """How a stored frame is made upright: first transposed, then flipped."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    def apply(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        pixels = pixels.swapaxes(0, 1) if self.transpose else pixels
        return pixels[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]


@dataclass(eq=False)
class VideoPicture:
    """The frame may be on the GPU, as NV12."""

    frame: av.VideoFrame
    orientation: Orientation

    @property
    def nbytes(self) -> int:
        """About the memory that the frame holds."""
        return self.frame.width * self.frame.height * 3 // 2

    @property
    def is_on_gpu(self) -> bool:
        return self.frame.format.name == "cuda"

    @property
    def maps_colours(self) -> bool:
        """Whether it is HDR or of a wide gamut, which `bgr` maps to BT.709 as OpenCV does."""
        return self.frame.color_trc in _HDR or self.frame.color_primaries in _WIDE_GAMUTS

    def bgr(self) -> NDArray[np.uint8]:
        """The upright pixels, as OpenCV's `VideoCapture` gives them. Any thread may call it."""
        frame = original = self.frame
        trc, primaries = frame.color_trc, frame.color_primaries
        options = ":out_transfer=bt709" * (trc in _HDR)
        options += ":out_primaries=bt709" * (primaries in _WIDE_GAMUTS)
        options += ":interl=1" * frame.interlaced_frame
        if self.is_on_gpu:
            # FFmpeg rounds NV12 otherwise than planar YUV, and a download loses the colour tags.
            frame = _converted(frame, "yuv420p")
            frame.colorspace, frame.color_range = original.colorspace, original.color_range
            frame.color_trc, frame.color_primaries = trc, primaries
        pixels: Any = _converted(frame, "bgr24", options).to_ndarray()
        return np.ascontiguousarray(self.orientation.apply(pixels))


def _converted(frame: av.VideoFrame, layout: str, options: str = "") -> av.VideoFrame:
    import av

    given = (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}"
        f":colorspace={frame.colorspace}:range={frame.color_range}"
    )
    idle = _idle_converters(given, layout, options)
    try:
        convert = idle.pop()
    except IndexError:
        convert = _scaler(given, layout, options) if options else _reformatter(layout)
    try:
        converted = convert(frame)
    except av.FFmpegError as error:
        raise YoloTrtError(
            f"FFmpeg cannot turn the video's colours into BGR ({error.strerror}); convert it to"
            " H.264 in BT.709"
        ) from None
    idle.append(convert)
    return converted


@lru_cache(32)
def _idle_converters(*kind: str) -> list[_Converter]:
    """A converter serves one thread at a time, and is slow to set up for another kind of frame."""
    return []


def _reformatter(layout: str) -> _Converter:
    from av.video.reformatter import VideoReformatter

    return partial(VideoReformatter().reformat, format=layout, interpolation="BICUBIC", threads=1)


def _scaler(given: str, layout: str, options: str) -> _Converter:
    """FFmpeg's scale filter, where a reformatter would give other pixels than OpenCV.

    A reformatter maps HDR to its mastering display's brightness. In PyAV 19.2 it also mixes the
    colours of an interlaced frame's two fields.
    """
    from av.filter import Graph

    graph = Graph()
    graph.link_nodes(
        graph.add("buffer", f"{given}:time_base=1/25"),
        graph.add("scale", f"flags=bicubic{options}"),
        graph.add("format", layout),
        graph.add("buffersink"),
    )

    def convert(frame: av.VideoFrame) -> av.VideoFrame:
        graph.vpush(frame)
        return graph.vpull()

    return convert
