"""Pictures and videos on a server, and the secrets in URLs."""

import logging
import pickle
import socket
import traceback
from contextlib import closing

import av.logging
import pytest

from tests.apps.footage import COUNT, film, numbers, read
from tests.apps.media import Camera, Served, encoded, put, scene
from yolotrt import YoloTrtError
from yolotrt.media import find_sources, remote
from yolotrt.media.urls import without_secrets


def playlist(segments, ended=True):
    lines = [f"#EXTINF:0.8,\n{number}.ts\n" for number in range(segments)]
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{''.join(lines)}{'#EXT-X-ENDLIST' * ended}".encode()


def segments():
    return {f"/{n}.ts": film("mpegts", stamps=range(20 * n + 9, 20 * n + 29)) for n in range(3)}


@pytest.mark.parametrize("framing", ["length", "chunks", "closing"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: film("mp4"),
        lambda: film("matroska"),
        lambda: film("matroska", muxing="live=1"),
        lambda: film("mpegts"),
        lambda: film("h264"),
        lambda: film("gif", "gif", pix_fmt="rgb8"),
    ],
    ids=["mp4", "mkv", "streamed mkv", "ts", "raw", "gif"],
)
def test_a_finite_video_is_read_once_and_whole_under_any_name(make, framing):
    with Camera([], {"/get?id=7": Served(make(), framing)}) as server:
        frames, error = read(f"http://{server.address}/get?id=7")
    assert (numbers(frames), error) == ([*range(COUNT)], None)
    assert not any(frame.live for frame in frames)


@pytest.mark.parametrize("path", ["/a.png", "/a.jpg", "/snapshot"])
@pytest.mark.parametrize("framing", ["length", "chunks", "closing"])
def test_a_picture_is_given_as_its_own_bytes(path, framing):
    data = encoded(scene(), ".png" if "png" in path else ".jpg")
    with Camera([], {path: Served(data, framing)}, "me:hunter2") as server:
        frames, error = read(f"http://me:hunter2@{server.address}{path}")
    assert ([(frame.picture, frame.fps) for frame in frames], error) == ([(data, None)], None)


@pytest.mark.parametrize(
    ("path", "make"),
    [
        ("/v.ts", lambda: film("mpegts")),
        ("/v", lambda: film("matroska", muxing="live=1")),
        ("/v.avi", lambda: film("avi", "mpeg4")),
        ("/v.gif", lambda: film("gif", "gif", pix_fmt="rgb8")),
    ],
)
@pytest.mark.parametrize("framing", ["length", "chunks"])
def test_a_download_that_breaks_off_gives_its_frames_and_an_error(path, make, framing):
    with Camera([], {path: Served(make(), framing, sent=len(make()) // 376 * 188)}) as server:
        frames, error = read(f"http://{server.address}{path}")
    assert 30 < len(frames) < 65
    assert error.startswith(f"http://{server.address}{path}: ")


@pytest.mark.parametrize("missing", [None, 0, 1, 2])
def test_a_finished_playlist_is_read_whole_or_tells_of_a_missing_segment(missing):
    files = {"/v.m3u8": playlist(3), **segments()}
    files.pop(f"/{missing}.ts", None)
    with Camera([], files) as server:
        frames, error = read(f"http://{server.address}/v.m3u8")
    expected = [n for n in range(60) if n // 20 != missing]
    assert numbers(frames) == (expected if missing != 0 else [*range(40)])
    assert (error is None) == (missing is None)


def test_a_playlist_that_has_not_ended_is_live():
    with Camera([], {"/v.m3u8": playlist(3, ended=False), **segments()}) as server:
        assert find_sources(f"http://{server.address}/v.m3u8")[0].is_live()


def test_silent_servers_do_not_hold_up_a_camera(detector, monkeypatch):
    monkeypatch.setattr(remote, "TIMEOUT", 3600)
    monkeypatch.setattr(remote, "_GRACE", 0)
    with socket.create_server(("127.0.0.1", 0)) as silent, Camera() as camera:
        urls = [f"http://127.0.0.1:{silent.getsockname()[1]}/{number}" for number in range(20)]
        with closing(detector.scan(urls, f"http://{camera.address}/cam")) as results:
            assert next(results)[0].source.endswith("/cam")


def test_a_url_can_be_pickled_after_its_server_was_asked():
    with Camera() as camera:
        (source,) = find_sources(f"http://{camera.address}/cam")
        assert source.is_live()
        assert pickle.loads(pickle.dumps(source)) == source


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:hunter2@cam:554/1", "rtsp://admin:***@cam:554/1"),
        ("rtsp://admin:p@ss/w#r?d@cam/1", "rtsp://admin:***@cam/1"),
        ("rtsp://u:pass=1@cam/1", "rtsp://u:***@cam/1"),
        ("https://token@cam/1", "https://***@cam/1"),
        ("http://u:p@cam/v?mail=a@b.c&jwt=x", "http://u:***@cam/v?mail=***&jwt=***"),
        ("http://cam/v.cgi?user=a&pwd=1234&n=1", "http://cam/v.cgi?user=***&pwd=***&n=1"),
        ("http://cam:81/v.cgi?loginpas=hun@ter2", "http://cam:81/v.cgi?loginpas=***"),
        ("http://cam/v?sign=x&t=1700000000", "http://cam/v?sign=***&t=***"),
        ("http://cam/v?hunter2", "http://cam/v?***"),
        ("http://cam/v?aHVudGVyMg=", "http://cam/v?***"),
        ("http://cam/v#hunter2", "http://cam/v#***"),
        ("http://cam/hunter2/hunter2.m3u8", "http://cam/***/***.m3u8"),
        ("rtsp://cam/user=a_password=hunter2_channel=1.sdp", "rtsp://cam/***"),
        ("rtmp://host/live/word", "rtmp://host/live/***"),
        ("srt://cam:9000?passphrase=correct-horse-battery", "srt://cam:9000?passphrase=***"),
        ("rtsp://[::1]:554/s3cr3t", "rtsp://[::1]:554/***"),
    ],
)
def test_secrets_are_hidden(url, shown):
    assert without_secrets(url) == shown
    assert repr(find_sources(url)) == f"[Url({shown!r})]"


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://cam/Streaming/Channels/101",
        "rtsp://cam/cam/realmonitor?channel=2&subtype=0",
        "rtsp://cam/h264Preview_01_main",
        "rtsp://cam:8554/stream1",
        "http://cam/axis-cgi/mjpg/video.cgi",
        "https://host/photos/IMG_0042.jpg",
        "photos/holiday_2019/0123456789.jpg",
        "C:/photos/holiday_2019.jpg",
    ],
)
def test_what_cannot_be_a_key_is_shown(text):
    assert without_secrets(text) == text


@pytest.mark.parametrize(
    "text",
    ["a:hunter2@cam/1", "rtsp:/a:hunter2@cam/1", "cam/v?jwt=hunter2", "10.0.0.1:554/hunter2"],
)
def test_a_mistyped_url_keeps_its_secret(text):
    for source in (text, put("l.txt", text.encode())):
        with pytest.raises(YoloTrtError, match=r"\*\*\*") as caught:
            find_sources(source)
        assert "hunter2" not in str(caught.value)


def test_cameras_that_differ_only_in_a_secret_are_told_apart():
    short = find_sources(["rtsp://cam?key=a", "rtsp://cam?key=b"])
    assert [source.name for source in short] == ["rtsp://cam?key=***", "rtsp://cam?key=***#2"]
    long = {without_secrets(f"rtmp://host/live/live_123456_AbCdE{last}") for last in "fg"}
    assert len(long) == 2
    assert "123456" not in str(long)


@pytest.mark.parametrize("name", ["gone.jpg", "gone.mp4", "gone", "junk.png", "v.m3u8", "closed"])
def test_no_error_or_log_holds_a_secret(name, detector, caplog):
    caplog.set_level(1)
    caplog.set_level(1, "libav")
    secret = "hunter" + "2"
    files = {"junk.png": b"junk", "v.m3u8": playlist(3)}
    files = {f"/{secret}/{file}?jwt={secret}": data for file, data in files.items()}
    av.logging.set_level(av.logging.DEBUG)
    try:
        with Camera([], files) as server, socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{closed.getsockname()[1]}" if name == "closed" else server.address
            with pytest.raises(YoloTrtError) as caught:
                list(detector.scan(f"http://me:{secret}@{address}/{secret}/{name}?jwt={secret}"))
    finally:
        av.logging.set_level(None)
    told, error = [caplog.text], caught.value
    while error:
        told += traceback.format_exception(error)
        error = error.__context__
    assert secret not in "".join(told)
    assert not logging.getLogger("urllib3.connectionpool").filters
