"""Turns a video stream's packets into frames, on the GPU where that gives the same pixels."""

from __future__ import annotations

import math
import struct
import weakref
from contextlib import suppress

import av
from av.codec.context import Flags

from yolotrt.media.nvdec import gpu_decoder
from yolotrt.vision.video_picture import Orientation, VideoPicture

_ONE_THREAD_PIXELS = 2560 * 1440
"""The largest live frames that one core decodes as fast as they come."""


class Decoder:
    """Starts in software, and changes to the GPU at the first keyframe if the stream suits it."""

    def __init__(self, stream: av.VideoStream, gpu: int | None, *, live: bool) -> None:
        self._stream, self._gpu = stream, gpu
        self._codec = self._software = software = stream.codec_context
        if live and software.width * software.height <= _ONE_THREAD_PIXELS:
            software.thread_count = 1  # each further thread would delay the frames by one
        else:
            software.thread_type = "AUTO"
        self._on_trial: list[av.Packet[av.VideoStream] | None] | None = None
        """The packets given to the GPU, until it has answered with a frame."""
        self._hides_damage = not live and software.name == "hevc"
        """FFmpeg's H.265 decoder drops damaged frames without a word, unless it is told not to."""
        self._oriented = False
        self._orientation = Orientation()
        self._lent: dict[weakref.ref[VideoPicture], av.VideoFrame] = {}
        self._returned: list[weakref.ref[VideoPicture]] = []

    def decode(self, packet: av.Packet[av.VideoStream] | None) -> list[av.VideoFrame]:
        """The frames that the packet completes. None gives all that are left."""
        while self._returned:
            del self._lent[self._returned.pop()]
        if self._gpu is not None and packet is not None and packet.is_keyframe:
            self._try_gpu(packet, self._gpu)
        if self._on_trial is not None:
            frames = self._decode_on_trial(packet, self._on_trial)
        else:
            try:
                frames = self._codec.decode(packet)
            except BlockingIOError:
                # After errors a decoder can refuse packets until it is read, which PyAV never does.
                self._codec.flush_buffers()
                frames = self._codec.decode(packet)
        if frames and not self._oriented:
            self._orient(frames[0])
        if frames and self._hides_damage:
            # Not before the first frame, since a recording may begin between keyframes.
            self._codec.flags |= Flags.output_corrupt
            self._hides_damage = False
        return frames

    def picture(self, frame: av.VideoFrame) -> VideoPicture:
        """The frame, for other threads to use. One on the GPU is still freed by this thread.

        Freeing it takes a lock with the GIL held. If FFmpeg's log is on, decoding takes the GIL
        with that lock held, so doing both at once would deadlock.
        """
        picture = VideoPicture(frame, self._orientation)
        if self._codec is not self._software:
            self._lent[weakref.ref(picture, self._returned.append)] = frame
        return picture

    def close(self) -> None:
        """Wait for FFmpeg's threads. PyAV 17 would do so holding the GIL, which they may need."""
        self._software.flush_buffers()

    def _orient(self, frame: av.VideoFrame) -> None:
        self._orientation = _orientation(frame, self._software.name)
        self._oriented, self._gpu = True, None

    def _try_gpu(self, keyframe: av.Packet[av.VideoStream], gpu: int) -> None:
        """Decode one frame in software, since the GPU's frames lack the display matrix."""
        frames = []
        with suppress(av.FFmpegError):
            # A keyframe before the start of an edit list would give no frame.
            probe = av.Packet(bytes(keyframe))
            frames = self._software.decode(probe) + self._software.decode(None)
        self._software.flush_buffers()
        if not frames:  # the next keyframe may do
            return
        self._orient(frames[0])
        if not frames[0].interlaced_frame and (codec := gpu_decoder(self._stream, gpu)):
            self._codec, self._on_trial = codec, []

    def _decode_on_trial(
        self,
        packet: av.Packet[av.VideoStream] | None,
        given: list[av.Packet[av.VideoStream] | None],
    ) -> list[av.VideoFrame]:
        given.append(packet)
        try:
            if frames := self._codec.decode(packet):
                self._on_trial = None
        except av.FFmpegError:
            self._codec, self._on_trial = self._software, None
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
