"""RTSP cameras, from a real server on loopback."""

import io
import shutil
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from itertools import count, islice

import av
import pytest

from tests.apps.footage import COUNT, film
from tests.apps.media import frames_of, put, wait_until
from yolotrt.media import Reading, find_sources

pytestmark = pytest.mark.skipif(not shutil.which("mediamtx"), reason="mediamtx is not installed")

SETTINGS = """
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: no
hls: no
webrtc: no
srt: no
paths: {{all_others: }}
"""


@pytest.fixture
def url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    settings = put("mediamtx.yml", SETTINGS.format(port=port).encode())
    with subprocess.Popen(["mediamtx", settings], stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(listens)
            yield f"rtsp://127.0.0.1:{port}/cam"
        finally:
            server.kill()


@contextmanager
def publishing(url, data):
    """Send the video round and round, at four times its speed."""
    stop = threading.Event()

    def publish():
        with (
            suppress(av.FFmpegError),
            av.open(io.BytesIO(data)) as video,
            av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as output,
        ):
            stream = output.add_stream_from_template(video.streams.video[0])
            for lap in count():
                with av.open(io.BytesIO(data)) as again:
                    for packet in islice(again.demux(), COUNT):
                        shift = int(lap * COUNT / 25 / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        output.mux(packet)
                        if stop.wait(0.01):
                            return

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_camera_gives_every_frame_and_is_found_again_when_it_returns(url, codec):
    data = film("mp4", codec)
    known = [image.tobytes() for image in frames_of(put("v.mp4", data))]
    began, (source,) = time.time(), find_sources(url)
    frames, taken = source.frames(Reading(threading.Event(), several=True)), []
    with closing(frames):
        with publishing(url, data):
            taken += islice(frames, 30)
        with publishing(url, film("mp4", codec, size=(80, 48))):
            while taken[-1].image.shape[1] == 64:
                taken.append(next(frames))
    shown = [known.index(frame.image.tobytes()) for frame in taken[:30]]
    assert shown == [(shown[0] + number) % COUNT for number in range(30)]
    assert [frame.index for frame in taken] == [*range(len(taken))]
    times = [frame.time for frame in taken]
    assert times == sorted(set(times))
    assert times[29] - times[9] == pytest.approx(0.8)
    assert all(began < frame.received < time.time() and frame.fps == 25 for frame in taken)
