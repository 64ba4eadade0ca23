"""One video on several of a GPU's decoders gives the frames that software gives, or its error."""

import io
import threading

import av
import numpy as np
import pytest

from tests.apps.footage import NVDEC_H265, film, numbers, read, zeroed
from tests.apps.media import put
from tests.apps.test_gpu_decoders import Pretended, assert_whole, pretend
from yolotrt.media import GpuDecoders, Reading, find_sources, parallel
from yolotrt.media.decoder import Decoder
from yolotrt.media.gops import ClosedGops

LONG = {"stamps": range(300), "size": NVDEC_H265}
PLENTY = (lambda: 7, 4 << 30)
CLOSED = {"libx264": "", "libx265": "x265-params=log-level=none:scenecut=0:open-gop=0"}
OPEN = {"libx264": "x264-params=scenecut=0:open-gop=1:b-adapt=0", "libx265": ""}


@pytest.fixture(params=["pretended", pytest.param("real", marks=pytest.mark.gpu("cuda"))])
def helped(request, monkeypatch):
    """The number of packets in each stretch that a spare decoder has taken."""
    if request.param == "pretended":
        pretend(monkeypatch)
    lengths, decode_with = [], Decoder.decode_with

    def counting(self, other, packets):
        lengths.append(len(packets) - 1)
        return decode_with(self, other, packets)

    monkeypatch.setattr(Decoder, "decode_with", counting)
    return lengths


def starts(data):
    """The numbers of the packets that begin a closed GOP."""
    with av.open(io.BytesIO(data)) as container:
        codec = container.streams.video[0].codec_context
        gops = ClosedGops(codec.name, codec.extradata)
        packets = (packet for packet in container.demux(video=0) if packet.size)
        return [number for number, packet in enumerate(packets) if gops.begins_one(packet)]


@pytest.mark.parametrize("codec", CLOSED)
@pytest.mark.parametrize("container", ["mp4", "matroska", "mpegts"])
def test_stretches_decode_side_by_side(container, codec, helped):
    data = film(container, codec, coding=CLOSED[codec], **LONG)
    assert starts(data) == [*range(0, 300, 10)]
    assert_whole(put("video", data), GpuDecoders(0, *PLENTY))
    assert sorted(helped) == [20, *[40] * 6]


@pytest.mark.parametrize("codec", OPEN)
def test_open_gops_are_left_to_one_decoder(codec, helped):
    data = film("mp4", codec, coding=OPEN[codec], **LONG)
    assert starts(data) == [0]
    assert_whole(put("v.mp4", data), GpuDecoders(0, *PLENTY))
    assert helped == []


def test_so_is_all_from_a_change_of_parameter_sets_on(helped):
    first, second = film("mpegts", **LONG), film("mpegts", coding="coder=cavlc", **LONG)
    assert starts(first + second) == [*range(0, 300, 10)]
    assert_whole(put("v.ts", first + second), GpuDecoders(0, *PLENTY))
    assert helped == [40] * 6


def test_a_rotated_video_of_variable_rate_keeps_its_turn_and_its_times(helped):
    stamps = tuple(np.random.default_rng(0).integers(1, 4, 200).cumsum().tolist())
    path = put("v.mp4", film("mp4", stamps=stamps, rotation=(90, True)))
    assert_whole(path, gpu := GpuDecoders(0, *PLENTY))
    assert [f.time for f in read(path, gpu=gpu)[0]] == [f.time for f in read(path)[0]]
    assert helped


class Unmarked:
    """A frame as a GPU gives it, which never marks one as corrupt."""

    is_corrupt = False

    def __init__(self, frame):
        self._frame = frame

    def __getattr__(self, name):
        return getattr(self._frame, name)


@pytest.mark.parametrize("container", ["mp4", "matroska", "mpegts"])
def test_damage_gives_the_same_with_spare_decoders_as_without(container, helped, monkeypatch):
    decode = Pretended.decode
    monkeypatch.setattr(Pretended, "decode", lambda *given: [*map(Unmarked, decode(*given))])
    for start in np.linspace(0.22, 0.27, 8):  # about the end of the second stretch
        path = put("video", zeroed(film(container, **LONG), start, start + 0.02))
        frames, error = read(path, gpu=GpuDecoders(0, *PLENTY))
        assert "is damaged" in error
        for none_free_or_short_job in (GpuDecoders(0, spare_bytes=4 << 30), GpuDecoders(0)):
            alone, its_error = read(path, gpu=none_free_or_short_job)
            assert (numbers(frames), error) == (numbers(alone), its_error)
    assert helped


def test_nothing_is_lost_if_the_spare_decoders_fail(monkeypatch):
    opened = pretend(monkeypatch)
    path, gpu = put("v.mp4", film("mp4", **LONG)), GpuDecoders(0, *PLENTY)
    (source,) = find_sources(path)
    first = next(frames := source.frames(Reading(threading.Event(), gpu)))
    spare = pretend(monkeypatch, fails_at=5)
    for frame, expected in zip([first, *frames], read(path)[0], strict=True):
        assert np.array_equal(frame.image, expected.image)
    assert spare and sum(opened[0].sizes) == 300


def test_a_video_takes_up_a_decoder_that_becomes_free(helped):
    path, spares = put("v.mp4", film("mp4", **LONG)), 0
    gpu = GpuDecoders(0, lambda: spares, 4 << 30)
    frames = find_sources(path)[0].frames(Reading(threading.Event(), gpu))
    first = [next(frames) for _ in range(100)]
    assert helped == []
    spares = 1
    for frame, expected in zip([*first, *frames], read(path)[0], strict=True):
        assert np.array_equal(frame.image, expected.image)
    assert helped


@pytest.mark.parametrize(("spares", "nbytes", "most"), [(0, 64 << 20, 121), (7, 1, 1)])
def test_no_more_is_read_ahead_than_is_needed_or_fits(spares, nbytes, most, monkeypatch):
    pretend(monkeypatch)
    monkeypatch.setattr(parallel, "_MOST_AHEAD_BYTES", nbytes)
    seen, begins_one = [], ClosedGops.begins_one
    monkeypatch.setattr(ClosedGops, "begins_one", lambda *two: seen.append(1) or begins_one(*two))
    (source,) = find_sources(put("v.mp4", film("mp4", **LONG)))
    frames = source.frames(Reading(threading.Event(), GpuDecoders(0, lambda: spares, 4 << 30)))
    reordered = 4
    assert max(len(seen) - frame.index for frame in frames) <= most + reordered


def test_spare_decoders_keep_to_their_memory_and_give_it_back(monkeypatch):
    opened, gpu = pretend(monkeypatch), GpuDecoders(0, lambda: 7, 150 << 20)
    (source,) = find_sources(put("v.mp4", film("mp4", **LONG)))
    for count in (100, 300):
        frames = source.frames(Reading(threading.Event(), gpu))
        assert len([next(frames) for _ in range(count)]) == count
        frames.close()
    assert len(opened) <= 3
    assert [gpu.reserve(1) for _ in range(3)] == [True, True, False]
    assert not [thread for thread in threading.enumerate() if "nvdec" in thread.name]
