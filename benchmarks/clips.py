"""Makes the videos that the benchmarks decode."""

from __future__ import annotations

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from command_line import DOG
from PIL import Image

FPS = 30
_ENCODED = 2 * FPS
"""Frames in the one group of pictures that a clip repeats."""
_ENCODERS = {"h264": "libx264", "hevc": "libx265"}


def make_clip(path: Path, size: str, codec: str, frames: int, *, b_frames: bool = True) -> Path:
    """A pan over the sample picture with sensor noise, at 4 Mbit/s for 1080p and in proportion."""
    width, height = map(int, size.split("x"))
    scene = np.asarray(Image.open(DOG).resize((width + 4 * _ENCODED, height)))
    noise = np.random.default_rng(0).integers(0, 6, (height + _ENCODED, width, 1), np.uint8)
    options = {"preset": "veryfast", "x265-params": "log-level=none:open-gop=0"}
    with av.open(str(path), "w") as file:
        stream = file.add_stream(_ENCODERS[codec], FPS, options | ({} if b_frames else {"bf": "0"}))
        stream.width, stream.height, stream.gop_size = width, height, _ENCODED
        stream.bit_rate = 4_000_000 * width * height // (1920 * 1080)
        packets = []
        for number in range(_ENCODED):
            pixels = np.minimum(scene[:, 4 * number :][:, :width], 250) + noise[number:][:height]
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = number
            packets += stream.encode(frame)
        packets += stream.encode()
        for start in range(0, frames, _ENCODED):
            for packet in packets:
                file.mux(shifted(packet, Fraction(start, FPS), stream))
    return path


def shifted(packet: av.Packet, seconds: Fraction, stream: av.VideoStream) -> av.Packet:
    """A copy for `stream`, so many seconds later."""
    copy, ticks = av.Packet(bytes(packet)), round(seconds / packet.time_base)
    copy.stream, copy.time_base, copy.is_keyframe = stream, packet.time_base, packet.is_keyframe
    copy.pts, copy.dts, copy.duration = packet.pts + ticks, packet.dts + ticks, packet.duration
    return copy
