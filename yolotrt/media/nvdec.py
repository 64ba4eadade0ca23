"""Decodes video on the GPU, where that gives the same pixels as FFmpeg's own decoder."""

from __future__ import annotations

import av

_CODECS = ("h264", "hevc", "vp9")
"""Their standards fix every bit of a decoded frame, which those of MPEG-2 and MPEG-4 do not."""


def gpu_decoder(stream: av.VideoStream, gpu: int) -> av.VideoCodecContext | None:
    """A decoder for the stream's packets that leaves frames on the GPU, or None if none suits.

    It goes on in software if the GPU refuses the stream. Its frames lack the display matrix.
    """
    software = stream.codec_context
    if (
        software.name not in _CODECS
        or software.pix_fmt not in ("yuv420p", "yuvj420p")
        or software.width % 2
        or software.height % 2
    ):
        return None
    from yolotrt.runtimes.gpu.driver import primary_context  # only a GPU runtime has its bindings

    # FFmpeg refuses a primary context that is in use, unless it is given as the current one.
    options: dict[str, object] = {"primary_ctx": "0", "current_ctx": "1"}
    settings = av.codec.hwaccel.HWAccel("cuda", str(gpu), options=options, is_hw_owned=True)
    try:
        with primary_context(gpu):
            decoder = av.CodecContext.create(software.name, "r", settings)
    except av.FFmpegError:
        return None
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.extradata, decoder.thread_count = software.extradata, 1
    # The container may state colours that the stream itself does not.
    decoder.colorspace, decoder.color_range = software.colorspace, software.color_range
    decoder.color_trc, decoder.color_primaries = software.color_trc, software.color_primaries
    return decoder
