"""Decodes video on the GPU, where that gives the same pixels as FFmpeg's own decoder."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from yolotrt.vision.video_picture import Orientation, VideoPicture

if TYPE_CHECKING:
    import av

_CODECS = ("h264", "hevc", "vp9")
"""Their standards fix every bit of a decoded frame, which those of MPEG-2 and MPEG-4 do not."""
_SETTINGS = (
    "extradata",
    "reorder_depth",
    "colorspace",
    "color_range",
    "color_trc",
    "color_primaries",
)
"""What the container, or a look at the first frames, tells of a stream."""
_MOST_IDLE = 16
_DECODER_BYTES = 64 << 20


class GpuDecoder:
    """Leaves frames on the GPU. It goes on in software if the GPU refuses the stream.

    Its frames lack the display matrix.
    """

    def __init__(self, codec: av.VideoCodecContext, kind: object) -> None:
        self.codec, self.kind = codec, kind
        self._lent: dict[weakref.ref[VideoPicture], av.VideoFrame] = {}
        self._returned: list[weakref.ref[VideoPicture]] = []

    def lend(self, frames: list[av.VideoFrame], orientation: Orientation) -> list[VideoPicture]:
        """Pictures that other threads may use, whose frames are left for this one to free.

        Freeing a frame takes a lock with the GIL held. If FFmpeg's log is on, decoding takes the
        GIL with that lock held, so doing both at once would deadlock.
        """
        while self._returned:
            del self._lent[self._returned.pop()]
        pictures = [VideoPicture(frame, orientation) for frame in frames]
        for picture in pictures:
            self._lent[weakref.ref(picture, self._returned.append)] = picture.frame
        return pictures


class GpuDecoders:
    """Those of one job on one GPU.

    A decoder goes on to the next video of its kind, since opening or closing one holds up the GPU.
    More may work ahead of the videos' own, in about `spare_bytes` of GPU memory. `spares` tells a
    video's thread how many may do so at the moment.
    """

    def __init__(
        self, gpu: int, spares: Callable[[], int] = lambda: 0, spare_bytes: int = 0
    ) -> None:
        self._gpu, self.spares, self.spare_bytes = gpu, spares, spare_bytes
        self._lock = threading.Lock()
        self._spare_count = self._largest = 0
        self._idle: deque[GpuDecoder] = deque(maxlen=_MOST_IDLE)

    def reserve(self, nbytes: int) -> bool:
        """Whether one more may work ahead, on so many bytes of frames. If so, call `release`."""
        with self._lock:
            # A decoder keeps the memory of the most frames that it has ever held.
            largest = max(self._largest, nbytes + _DECODER_BYTES)
            if self._spare_count >= min(self.spare_bytes // largest, self.spares()):
                return False
            self._spare_count, self._largest = self._spare_count + 1, largest
        return True

    def release(self) -> None:
        with self._lock:
            self._spare_count -= 1

    def take(self, software: av.VideoCodecContext, first: av.Packet[Any]) -> GpuDecoder | None:
        """One to use in place of `software` from the packet `first` on, or None if none suits."""
        if (
            software.name not in _CODECS
            or software.pix_fmt not in ("yuv420p", "yuvj420p")
            or software.width % 2
            or software.height % 2
        ):
            return None
        settings = {name: getattr(software, name) for name in _SETTINGS}
        kind = (software.name, software.width, software.height, settings)
        with self._lock:
            if decoder := next((idle for idle in self._idle if idle.kind == kind), None):
                self._idle.remove(decoder)
        if decoder:
            _attach_headers(first, software.extradata)
            return decoder
        if (codec := open_codec(software.name, self._gpu)) is None:
            return None
        codec.thread_count = 1
        for name, value in settings.items():
            setattr(codec, name, value)
        return GpuDecoder(codec, kind)

    def give(self, decoder: GpuDecoder) -> None:
        """Take back one whose video has ended."""
        from av.codec.context import Flags

        decoder.codec.flush_buffers()
        decoder.codec.flags &= ~Flags.output_corrupt
        with self._lock:
            self._idle.appendleft(decoder)


def open_codec(name: str, gpu: int) -> av.VideoCodecContext | None:
    import av

    from yolotrt.runtimes.gpu.driver import primary_context  # only a GPU runtime has its bindings

    # FFmpeg refuses a primary context that is in use, unless it is given as the current one.
    options: dict[str, object] = {"primary_ctx": "0", "current_ctx": "1"}
    settings = av.codec.hwaccel.HWAccel("cuda", str(gpu), options=options, is_hw_owned=True)
    try:
        with primary_context(gpu):
            codec = av.CodecContext.create(name, "r", settings)
    except av.FFmpegError:
        return None
    assert isinstance(codec, av.VideoCodecContext)
    return codec


def _attach_headers(packet: av.Packet[Any], headers: bytes | None) -> None:
    """The decoder's last video may have replaced its headers on the way."""
    from av.packet import PacketSideData, packet_sidedata_type_from_literal

    if headers and not packet.has_sidedata("new_extradata"):
        kind = packet_sidedata_type_from_literal("new_extradata")
        side_data = PacketSideData(kind, len(headers))  # type: ignore[call-arg]
        side_data.update(headers)
        packet.set_sidedata(side_data)
