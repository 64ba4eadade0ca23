"""Turns a video stream's packets into frames, on the GPU where that gives the same pixels."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from contextlib import suppress

import av
from av.codec.context import Flags

from yolotrt.media.nvdec import GpuDecoder, GpuDecoders
from yolotrt.vision.video_picture import Orientation, VideoPicture

_ONE_THREAD_PIXELS = 2560 * 1440
"""The largest live frames that one core decodes as fast as they come."""


class Decoder:
    """Starts in software, and changes to the GPU at the first keyframe if the stream suits it.

    The errors of earlier packets may be lost in that change. So unless the stream `may_begin_late`,
    between keyframes, the first packet must be one.
    """

    def __init__(
        self,
        stream: av.VideoStream,
        gpu: GpuDecoders | None,
        *,
        live: bool,
        may_begin_late: bool = True,
    ) -> None:
        self._gpu, self._live, self._may_begin_late = gpu, live, may_begin_late
        self._codec = self._software = software = stream.codec_context
        if live and software.width * software.height <= _ONE_THREAD_PIXELS:
            software.thread_count = 1  # each further thread would delay the frames by one
        else:
            software.thread_type = "AUTO"
        self._may_change = gpu is not None
        self._on_gpu: GpuDecoder | None = None
        self._on_trial: list[av.Packet[av.VideoStream] | None] | None = None
        """The packets given to the GPU, until it has answered with a frame."""
        self._hides_damage = not live and software.name == "hevc"
        """FFmpeg's H.265 decoder drops damaged frames without a word, unless it is told not to."""
        self._orientation: Orientation | None = None

    @property
    def is_on_gpu(self) -> bool:
        return self._on_gpu is not None and self._on_trial is None

    def decode(self, packet: av.Packet[av.VideoStream] | None) -> list[VideoPicture]:
        """The frames that the packet completes. None gives all that are left."""
        frames = []
        if self._may_change and packet is not None and packet.is_keyframe:
            if self._software.is_open:
                with suppress(av.FFmpegError):  # a recording may begin between keyframes
                    frames = self._software.decode(None)
                self._software.flush_buffers()
            self._try_gpu(packet)
        self._may_change &= self._may_begin_late
        frames += self._decode(packet) if self._on_trial is None else self._decode_on_trial(packet)
        if not frames:
            return []
        self._may_change = False
        self._orientation = self._orientation or _orientation(frames[0], self._software.name)
        if self._hides_damage:
            # Not before the first frame, since a recording may begin between keyframes.
            self._codec.flags |= Flags.output_corrupt
            self._hides_damage = False
        if self._on_gpu:
            return self._on_gpu.lend(frames, self._orientation)
        return [VideoPicture(frame, self._orientation) for frame in frames]

    def decode_with(
        self, other: GpuDecoder, packets: Iterable[av.Packet[av.VideoStream] | None]
    ) -> list[list[VideoPicture]]:
        """What `decode` would give for each. Any thread may call it, once this `is_on_gpu`."""
        assert self._orientation
        return [other.lend(other.codec.decode(packet), self._orientation) for packet in packets]

    def forget(self) -> None:
        """Drop the frames under way, since the next packet does not follow the last."""
        self._codec.flush_buffers()

    def close(self) -> None:
        """Wait for FFmpeg's threads. PyAV 17 would do so holding the GIL, which they may need."""
        self._software.flush_buffers()
        if self._gpu and self._on_gpu:
            self._gpu.give(self._on_gpu)

    def _try_gpu(self, keyframe: av.Packet[av.VideoStream]) -> None:
        """Decode one frame in software, since the GPU's frames lack the display matrix."""
        assert self._gpu
        frames = []
        with suppress(av.FFmpegError):
            # A keyframe before the start of an edit list would give no frame.
            probe = av.Packet(bytes(keyframe))
            frames = self._software.decode(probe) + self._software.decode(None)
        self._software.flush_buffers()
        # A camera's next keyframe may do. A recording's damage is left for the software to report.
        self._may_change = self._live and not frames
        if not frames:
            return
        self._orientation = _orientation(frames[0], self._software.name)
        if not frames[0].interlaced_frame:
            self._on_gpu = self._gpu.take(self._software, keyframe)
        if self._on_gpu:
            self._codec, self._on_trial = self._on_gpu.codec, []

    def _decode(self, packet: av.Packet[av.VideoStream] | None) -> list[av.VideoFrame]:
        try:
            return self._codec.decode(packet)
        except BlockingIOError:
            # After errors a decoder can refuse packets until it is read, which PyAV never does.
            self._codec.flush_buffers()
            return self._codec.decode(packet)

    def _decode_on_trial(self, packet: av.Packet[av.VideoStream] | None) -> list[av.VideoFrame]:
        assert self._on_trial is not None
        (given := self._on_trial).append(packet)
        try:
            if frames := self._codec.decode(packet):
                self._on_trial = None
        except av.FFmpegError:
            self._codec.flush_buffers()
            self._codec, self._on_gpu, self._on_trial = self._software, None, None
            frames = [frame for one in given for frame in self._software.decode(one)]
        return frames


def _orientation(frame: av.VideoFrame, codec: str) -> Orientation:
    """By the display matrix, to the nearest quarter turn. It moves (x, y) to (ax + cy, bx + dy)."""
    # The rotation alone cannot tell of mirroring, but the whole matrix is not always to be had:
    # PyAV frees the name of a PNG's colour profile twice, and PyAV 17 refuses unknown side data.
    angle = math.radians(frame.rotation)
    a, b, c, d = math.cos(angle), -math.sin(angle), math.sin(angle), math.cos(angle)
    with suppress(ValueError):
        if "png" not in codec and (matrix := frame.side_data.get("DISPLAYMATRIX")):
            a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    if abs(b) > abs(a):
        return Orientation(transpose=True, flip_rows=b < 0, flip_columns=c < 0)
    return Orientation(flip_rows=d < 0, flip_columns=a < 0)
