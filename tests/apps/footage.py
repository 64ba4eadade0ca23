"""Videos in many codecs and containers, made with PyAV, and a way to read them with no model."""

import io
import threading
from fractions import Fraction
from functools import cache

import av
import numpy as np

from yolotrt import YoloTrtError
from yolotrt.media import Reading, find_sources

COUNT = 100
GPU = None
"""The GPU's decoders for `read`. The `any_decoder` fixture sets them."""
NVDEC_H265 = (144, 144)
"""The smallest size at which a GPU decodes H.265."""

_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "20", "x264-params": "scenecut=0"},
    "libx265": {"preset": "ultrafast", "crf": "20", "x265-params": "log-level=none:scenecut=0"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
    "libvpx": {"deadline": "realtime", "cpu-used": "8"},
}


def noise(number, size=(64, 48)):
    """Colours that move, under noise that gives every frame bulk and a look of its own."""
    rows, columns = np.mgrid[: size[1], : size[0]]
    ramps = np.dstack([3 * columns + number, 4 * rows, 2 * (rows + columns)]) % 192
    return (ramps + np.random.default_rng(number).integers(0, 64, ramps.shape)).astype(np.uint8)


@cache
def film(
    container,
    codec="libx264",
    *,
    stamps=range(COUNT),
    size=(64, 48),
    pix_fmt="yuv420p",
    muxing="",
    coding="",
    sound=0,
    rotation=None,
    cover=False,
):
    """The bytes of a video with a frame at each of `stamps`, in 25ths of a second.

    `muxing` and `coding` are FFmpeg's options, as "name=value name=value". `sound` is in seconds,
    `rotation` is degrees anticlockwise and whether to mirror, and `cover` puts a picture first.
    """
    file = io.BytesIO()
    with av.open(file, "w", container, options=_parsed(muxing)) as output:
        art = cover and output.add_stream("mjpeg", width=16, height=16, pix_fmt="yuvj420p")
        options = {**_OPTIONS.get(codec, {"b": "600k"}), "g": "10", **_parsed(coding)}
        stream = output.add_stream(codec, 25, options, width=size[0], height=size[1])
        stream.codec_context.pix_fmt, stream.codec_context.thread_count = pix_fmt, 1
        if rotation:
            stream.set_display_rotation(*rotation)
        audio = sound and output.add_stream("mp2", 32000, layout="mono", bit_rate=32000)
        packets = [*art.encode(av.VideoFrame(16, 16, "yuvj420p")), *art.encode()] if art else []
        for number, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(noise(number, size), "bgr24")
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            packets += stream.encode(frame)
        packets += stream.encode()
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 32000 * sound), "i2"), "s16", "mono")
            silence.sample_rate, silence.pts = 32000, 0
            packets += audio.encode(silence) + audio.encode()
            packets.sort(key=lambda packet: packet.dts * packet.time_base)
        output.mux(packets)
    return file.getvalue()


def _parsed(options):
    return dict(option.split("=", 1) for option in options.split())


def read(source, **settings):
    """The frames of one source, and the text of the error that ended it, or None."""
    (found,) = find_sources(source)
    frames = []
    try:
        frames.extend(found.frames(Reading(threading.Event(), **{"gpu": GPU, **settings})))
    except YoloTrtError as error:
        return frames, str(error)
    return frames, None


def numbers(frames):
    return [frame.index for frame in frames]


def zeroed(data, start, end):
    """With zeros between two shares of its length."""
    first, last = int(start * len(data)), int(end * len(data))
    return data[:first] + bytes(last - first) + data[last:]
