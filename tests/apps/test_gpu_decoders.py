"""The hand-over of a video to a GPU's decoder, for which a second software decoder stands in."""

import io
import sys
import threading

import av
import numpy as np
import pytest

from tests.apps.footage import film, numbers, read
from tests.apps.media import frames_of, put
from yolotrt.media import GpuDecoders, Reading, find_sources, nvdec
from yolotrt.media.decoder import Decoder


class Pretended:
    """Fails at its packet of number `fails_at`."""

    def __init__(self, name, fails_at):
        vars(self).update(codec=av.CodecContext.create(name, "r"), fails_at=fails_at, sizes=[])

    def __getattr__(self, name):
        return getattr(self.codec, name)

    def __setattr__(self, name, value):
        setattr(self.codec, name, value)

    def decode(self, packet):
        if len(self.sizes) == self.fails_at:
            raise av.error.ExternalError(0, "out of memory")
        self.sizes.append(len(frames := self.codec.decode(packet)))
        return frames


def pretend(monkeypatch, fails_at=None):
    """The list of the decoders that are opened."""
    opened = []
    monkeypatch.setattr(
        nvdec, "open_codec", lambda name, _: opened.append(Pretended(name, fails_at)) or opened[-1]
    )
    return opened


def assert_whole(path, gpu):
    frames, error = read(path, gpu=gpu)
    expected = read(path)[0]
    assert (numbers(frames), error) == (numbers(expected), None)
    assert all(np.array_equal(a.image, b.image) for a, b in zip(frames, expected, strict=True))


@pytest.mark.parametrize(
    ("coding", "fails_at", "from_gpu"),
    [("", None, 30), ("", 0, 0), ("", 1, 0), ("flags=+ildct+ilme", None, 0)],
)
def test_the_gpu_decodes_if_it_can_and_nothing_is_lost_if_not(
    coding, fails_at, from_gpu, monkeypatch
):
    opened = pretend(monkeypatch, fails_at)
    path = put("v.mp4", film("mp4", stamps=range(30), coding=coding))
    frames, error = read(path, gpu=GpuDecoders(0))
    assert (numbers(frames), error) == ([*range(30)], None)
    assert np.array_equal([frame.image for frame in frames], frames_of(path))
    assert sum(sum(codec.sizes) for codec in opened) == from_gpu


def test_a_video_that_begins_between_keyframes_reaches_the_gpu(monkeypatch):
    opened = pretend(monkeypatch)
    assert_whole(put("v.ts", film("mpegts")[188 * 9 :]), GpuDecoders(0))
    assert sum(opened[0].sizes) == 90


@pytest.mark.parametrize("threads", [1, 16])
def test_a_wiped_first_keyframe_is_told(threads, monkeypatch):
    def with_threads(stream, *arguments, **options):
        stream.codec_context.thread_count = threads
        return Decoder(stream, *arguments, **options)

    pretend(monkeypatch)
    monkeypatch.setattr("yolotrt.media.recorded.Decoder", with_threads)
    with av.open(io.BytesIO(data := film("matroska"))) as container:
        first = bytes(next(container.demux()))
    path = put("v.mkv", data.replace(first, bytes(len(first))))
    assert "is damaged" in read(path, gpu=GpuDecoders(0))[1]


@pytest.mark.parametrize("gpu", ["pretended", pytest.param("real", marks=pytest.mark.gpu("cuda"))])
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_decoder_goes_on_to_the_next_video_of_its_kind(codec, gpu, monkeypatch):
    opened, decoders = pretend(monkeypatch) if gpu == "pretended" else None, GpuDecoders(0)
    short = {"stamps": range(12), "size": (160, 144)}
    other_size = film("mpegts", codec, stamps=range(12), size=(144, 160))
    plain = film("mpegts", codec, **short)
    with av.open(io.BytesIO(plain + other_size)) as joined, av.open("resized.mkv", "w") as file:
        stream = file.add_stream_from_template(joined.streams.video[0])
        for number, packet in enumerate(p for p in joined.demux() if p.size):
            packet.pts, packet.dts = (
                t + 3600 * 12 * (number // 12) for t in (packet.pts, packet.dts)
            )
            packet.stream = stream
            file.mux(packet)
    with av.open(io.BytesIO(plain)) as source, av.open("plain.mkv", "w") as file:
        stream = file.add_stream_from_template(source.streams.video[0])
        for packet in (p for p in source.demux() if p.size):
            packet.stream = stream
            file.mux(packet)
    for path in ("plain.mkv", "resized.mkv", "plain.mkv", put("other.ts", other_size), "plain.mkv"):
        assert_whole(path, decoders)
    assert opened is None or len(opened) == 2


def test_a_frame_is_freed_by_the_thread_that_decodes(monkeypatch):
    pretend(monkeypatch)
    (source,) = find_sources(put("v.mp4", film("mp4", stamps=range(30))))
    frames = source.frames(Reading(threading.Event(), GpuDecoders(0)))
    held = next(frames)
    decoded = held.picture.frame
    next(frames), next(frames)
    in_use = sys.getrefcount(decoded)
    del held
    assert sys.getrefcount(decoded) == in_use - 1
    next(frames), next(frames)
    assert sys.getrefcount(decoded) == in_use - 2
