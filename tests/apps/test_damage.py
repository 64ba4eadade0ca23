"""A video that has lost frames says so, and a sound one does not."""

import io
import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import av
import av.logging
import pytest

from tests.apps.footage import COUNT, NVDEC_H265, film, numbers, read, zeroed
from tests.apps.media import put

pytestmark = pytest.mark.usefixtures("any_decoder")

KINDS = {
    "h264.mkv": lambda: film("matroska", muxing="cluster_time_limit=300"),
    "vp9.webm": lambda: film("webm", "libvpx-vp9", muxing="cluster_time_limit=300"),
    "h264.ts": lambda: film("mpegts"),
    "h265.ts": lambda: film("mpegts", "libx265", size=NVDEC_H265),
    "h264.flv": lambda: film("flv"),
    "mjpeg.avi": lambda: film("avi", "mjpeg", pix_fmt="yuvj420p"),
    "h264.avi": lambda: film("avi"),
    "mpeg2.mpg": lambda: film("mpeg", "mpeg2video"),
    "mpeg2.mxf": lambda: film("mxf", "mpeg2video"),
    "fragmented.mp4": lambda: film("mp4", muxing="movflags=empty_moov frag_duration=99000000"),
    "raw.264": lambda: film("h264"),
    "raw.mjpeg": lambda: film("mjpeg", "mjpeg", pix_fmt="yuvj420p"),
    "moving.gif": lambda: film("gif", "gif", pix_fmt="rgb8"),
}
UNTIMED = ("raw.264", "raw.mjpeg", "moving.gif")
FRAMED = [name for name in KINDS if name != "raw.264"]
"""In raw H.264, only the decoder can notice a cut, and it does not always."""
VARIABLE = (*range(20), *range(60, 120, 3), 200)


@contextmanager
def piped(data):
    """Standard input holds the data."""
    outlet, inlet = os.pipe()

    def write():
        with suppress(OSError), open(inlet, "wb") as file:
            file.write(data)

    threading.Thread(target=write, daemon=True).start()
    before = os.dup(0)
    os.dup2(outlet, 0)
    try:
        yield "-"
    finally:
        os.dup2(before, 0)
        os.close(before)
        os.close(outlet)


@pytest.mark.parametrize("name", KINDS)
def test_frames_after_a_hole_keep_their_numbers(name):
    whole, error = read(put(name, KINDS[name]()))
    assert (numbers(whole), error) == ([*range(COUNT)], None)
    assert [frame.time for frame in whole] == pytest.approx([n / 25 for n in range(COUNT)])
    frames, error = read(put(name, zeroed(KINDS[name](), 0.45, 0.55)))
    assert error.startswith(f"{name}: is ")
    assert 30 < len(frames) < COUNT
    assert numbers(frames) == sorted(set(numbers(frames)))
    for frame in frames[:30] + ([] if name in UNTIMED else frames[-25:]):
        assert (frame.image == whole[frame.index].image).all()
        assert frame.time == pytest.approx(frame.index / 25)


@pytest.mark.parametrize(
    ("name", "fault"), [*((name, "zeroed") for name in KINDS), *((name, "cut") for name in FRAMED)]
)
def test_a_lost_end_is_told(name, fault):
    data = KINDS[name]()
    data = zeroed(data, 0.5, 1) if fault == "zeroed" else data[: len(data) // 2 + 1]
    frames, error = read(put(name, data))
    assert 30 < len(frames) < 65
    assert error.startswith(f"{name}: is ")


@pytest.mark.parametrize("name", [name for name in FRAMED if name != "raw.mjpeg"])
def test_a_pipe_is_checked_like_a_file(name):
    data = KINDS[name]()
    with piped(data) as source:
        frames, error = read(source)
    assert (numbers(frames), error) == ([*range(COUNT)], None)
    with piped(data[: len(data) // 2 + 1]) as source:
        frames, error = read(source)
    assert 30 < len(frames) < 65
    assert error.startswith("standard input: is ")


@pytest.mark.parametrize("first", [41, 48, 50])
@pytest.mark.parametrize("hole", ["of 16 packets", "up to a keyframe"])
def test_a_hole_that_a_transport_streams_counter_cannot_show_is_told(hole, first):
    """The counter has four bits, and it also breaks before a keyframe where two are joined."""
    with av.open(io.BytesIO(data := film("mpegts"))) as container:
        places = [packet.pos for packet in container.demux()]
    start = places[first]
    end = start + 16 * 188 if hole == "of 16 packets" else places[60]
    frames, error = read(put("v.ts", data[:start] + bytes(end - start) + data[end:]))
    assert error.startswith("v.ts: is damaged")
    assert 75 < len(frames) < COUNT


def test_an_mp4_whose_index_comes_last_can_be_piped():
    with piped(film("mp4")) as source:
        frames, error = read(source)
    assert ({frame.source for frame in frames}, len(frames), error) == ({"-"}, COUNT, None)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_an_mp4_of_variable_rate_tells_exactly_what_it_lost(codec):
    data = film("mp4", codec, stamps=VARIABLE, size=NVDEC_H265)
    frames, error = read(put("v.mp4", zeroed(data, 0.35, 0.5)))
    assert frames[-1].index == len(VARIABLE) - 1
    assert f"lacks about {len(VARIABLE) - len(frames)} frames" in error


@pytest.mark.parametrize("number", [0, 1, 55, COUNT - 1])
@pytest.mark.parametrize("name", ["h264.mkv", "vp9.webm", "h264.flv"])
def test_one_wiped_packet_is_told_and_the_video_goes_on(name, number):
    data = KINDS[name]()
    with av.open(io.BytesIO(data)) as container:
        packet = [bytes(packet) for packet in container.demux()][number]
    frames, error = read(put(name, data.replace(packet, bytes(len(packet)))))
    assert error.startswith(f"{name}: is damaged")
    assert len(frames) > 75


SOUND = {
    "variable.mkv": (lambda: film("matroska", stamps=VARIABLE), len(VARIABLE)),
    "variable.ts": (lambda: film("mpegts", stamps=VARIABLE), len(VARIABLE)),
    "variable.avi": (lambda: film("avi", "mpeg4", stamps=VARIABLE), len(VARIABLE)),
    "variable.flv": (lambda: film("flv", stamps=VARIABLE), len(VARIABLE)),
    "joined.ts": (lambda: film("mpegts") * 2, 2 * COUNT),
    "joined-later.ts": (lambda: film("mpegts") + film("mpegts", stamps=range(900, 920)), 120),
    "joined.mpg": (lambda: film("mpeg", "mpeg2video") * 2, 2 * COUNT),
    "joined.mkv": (lambda: film("matroska", muxing="live=1", stamps=range(20)) * 2, 40),
    "edit-list.mp4": (lambda: film("mp4", stamps=range(-5, 30)), 30),
    "late-video.mkv": (lambda: film("matroska", stamps=range(500, 520), sound=22), 20),
    "long-sound.mkv": (lambda: film("matroska", stamps=range(20), sound=22), 20),
    "long-sound.avi": (lambda: film("avi", "mpeg4", stamps=range(20), sound=22), 20),
    "cover-first.mkv": (lambda: film("matroska", stamps=range(20), cover=True), 20),
    "between-keyframes.ts": (lambda: film("mpegts")[188 * 9 :], 90),
    "between-keyframes-h265.ts": (lambda: film("mpegts", "libx265")[188 * 20 :], 90),
    "latin-1-title.mkv": (lambda: film("matroska").replace(b"Lavf", b"caf\xe9"), COUNT),
    "padded.mp4": (lambda: film("mp4") + bytes(9999), COUNT),
    "padded.flv": (lambda: film("flv") + bytes(9999), COUNT),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_video_is_numbered_without_gaps(name):
    make, count = SOUND[name]
    frames, error = read(put(name, make()))
    assert (numbers(frames), error) == ([*range(count)], None)
    times = [frame.time for frame in frames]
    assert times == sorted(set(times))


def test_videos_that_are_read_at_once_each_get_their_own_verdict():
    data = film("matroska", "mjpeg", pix_fmt="yuvj420p", muxing="live=1")
    paths = [put("whole.mkv", data), put("cut.mkv", data[: len(data) // 2])] * 8
    with ThreadPoolExecutor(4) as pool:
        assert [bool(error) for _, error in pool.map(read, paths)] == [False, True] * 8


@pytest.mark.parametrize("level", [None, av.logging.PANIC, av.logging.ERROR, av.logging.INFO])
def test_an_applications_own_log_of_ffmpeg_stays_as_it_was(level, detector, caplog):
    def shown():
        caplog.clear()
        for severity in (av.logging.WARNING, av.logging.ERROR):
            av.logging.log(severity, "app", "its own")
        return [record.levelno for record in caplog.records if record.message == "its own"]

    av.logging.set_level(level)
    try:
        before = shown()
        results = detector.scan(put("v.mkv", film("matroska")[:-9999]), on_error=logging.error)
        next(results)
        assert shown() == before
        assert len(list(results)) < COUNT
        assert "v.mkv: is cut short" in caplog.text
        assert (av.logging.get_level(), av.logging.get_skip_repeated()) == (level, True)
        assert shown() == before
    finally:
        av.logging.set_level(None)
