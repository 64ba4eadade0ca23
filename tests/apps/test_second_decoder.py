"""Two decoders on one file give what one gives."""

import os
import threading
import time

import cv2
import numpy as np
import pytest

from tests.apps.media import frames_of, put, python, scene, video, wait_until, with_a_frame_wiped
from yolotrt import YoloTrtError
from yolotrt.media import Source, conversion, pairing
from yolotrt.media.video import file_frames

pytestmark = pytest.mark.skipif(not conversion.CONVERTS_ALL, reason="needs OpenCV 5.1")

COUNT, START = 330, 256


@pytest.fixture
def converted(monkeypatch):
    """Always runs the second decoder, and lists the frames that it converts."""
    frames, retrieve = [], cv2.VideoCapture.retrieve

    def counting(*args):
        ok, pixels = retrieve(*args)
        frames.append(pixels)
        return ok, pixels

    monkeypatch.setattr(pairing, "would_pay", lambda *_: True)
    monkeypatch.setattr(pairing.Trial, "fails", lambda *_: False)
    monkeypatch.setattr(cv2.VideoCapture, "retrieve", counting)
    return frames


def numbered(path, codec, first=0):
    frames = [scene(number) for number in range(COUNT)]
    for number, frame in enumerate(frames, first):
        cv2.putText(frame, str(number), (30, 60), cv2.FONT_HERSHEY_PLAIN, 2, (255, 255, 255))
    return video(path, codec=codec, frames=frames)


def running():
    return any(thread.name == "yolotrt-video-second" for thread in threading.enumerate())


def pictures(path, converted):
    """The first decoder is held back, so that the second gets its share."""
    for frame in file_frames(Source("video", str(path), str(path))):
        if frame.index == START:
            wait_until(lambda: converted or not running())
        yield frame.picture
        time.sleep(0.001 * (frame.index > START))


@pytest.mark.parametrize(
    ("name", "codec"), [("v.mp4", "mp4v"), ("100%d.avi", "MJPG"), ("v.ts", "mpg2")]
)
def test_the_frames_are_those_of_one_decoder(name, codec, converted):
    path = numbered(name, codec)
    found = list(pictures(path, converted))
    assert np.array_equal(found, frames_of(put("copy", path.read_bytes())))
    assert len(found) == COUNT
    assert {id(frame) for frame in found} & {id(frame) for frame in converted}
    assert not running()


@pytest.mark.parametrize("bad", [5, 300, 301])
def test_a_damaged_frame_is_told_and_the_others_keep_their_places(bad, converted):
    sound = numbered("sound.avi", "MJPG")
    data = with_a_frame_wiped(sound, bad)
    found = []
    with pytest.raises(YoloTrtError, match=f"damaged at frame {bad},"):
        found.extend(pictures(put("v.avi", data), converted))
    assert np.array_equal(found, np.delete(frames_of(sound), bad, 0))


def test_a_file_that_was_replaced_is_not_mixed_with_the_new_one(converted):
    path, other = numbered("v.mp4", "mp4v"), numbered("other.mp4", "mp4v", first=500)
    expected, frames = frames_of(path), pictures(path, converted)
    first = next(frames)
    os.replace(other, path)
    assert np.array_equal([first, *frames], expected)


def test_it_does_not_start_where_opencv_may_fail_to_convert(converted, monkeypatch):
    monkeypatch.setattr(pairing, "CONVERTS_ALL", False)
    assert [running() for _ in pictures(numbered("v.mp4", "mp4v"), converted)] == [False] * COUNT


def test_it_keeps_close_to_the_first_and_ends_with_it(converted):
    frames = pictures(numbered("v.mp4", "mp4v"), converted)
    for _ in range(START + 1):
        next(frames)
    time.sleep(0.2)
    assert 0 < len(converted) <= 4
    frames.close()
    assert not running()


def test_no_frame_is_lost_when_it_is_sent_away(converted, monkeypatch):
    monkeypatch.setattr(pairing.Trial, "fails", lambda _, index, *rest: index == 290)
    path, found = numbered("v.mp4", "mp4v"), []
    for frame in pictures(path, converted):
        found.append(frame)
        assert running() == (START <= len(found) < 290)
    assert np.array_equal(found, frames_of(path))


def test_exit_is_clean_while_it_catches_up(toy):
    script = (
        "import itertools, sys, yolotrt\n"
        "from yolotrt.media import pairing\n"
        "pairing.would_pay = lambda *_: True\n"
        "results = yolotrt.Detector(sys.argv[1], runtime='cpu').scan(sys.argv[2])\n"
        "print(next(itertools.islice(results, 256, None))[0].index)"
    )
    with python("-c", script, toy, video("v.mp4", 1000)) as process:
        out, err = process.communicate()
    assert (process.returncode, out) == (0, b"256\n"), err


@pytest.mark.parametrize(
    ("cores", "used", "idle", "reading", "pays"),
    [
        pytest.param(16, 3.5, 12.5, 0.95, True, id="cores to spare"),
        pytest.param(16, 3.5, 12.5, 0.5, False, id="a slower detector"),
        pytest.param(16, 5, 11, 0.95, False, id="a video that is hard to decode"),
        pytest.param(16, 3.5, 6, 0.95, False, id="other programs at work"),
        pytest.param(4, 3, 60, 0.95, False, id="a container's share of a large machine"),
    ],
)
def test_it_starts_only_where_it_would_pay(cores, used, idle, reading, pays, monkeypatch):
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: cores)
    assert pairing.would_pay(1, used, idle, reading) is pays
    assert not pairing.would_pay(*(np.array([1, used, idle, reading]) / 30))  # 3,840 frames/s


@pytest.mark.parametrize(
    ("catching_up", "level_at", "then", "ends_at"),
    [
        pytest.param(1.4, 500, 0.8, None, id="a gain"),
        pytest.param(1.4, 500, 1.3, 628, id="cores that are not free after all"),
        pytest.param(1, 300, 0.98, 428, id="no gain to speak of"),
        pytest.param(1, 9999, 1, 769, id="decoding is the slower part"),
    ],
)
def test_it_stays_only_while_it_pays(catching_up, level_at, then, ends_at):
    trial, now, ended = pairing.Trial(START, pace=1), 0, None
    for index in range(START + 1, 3000):
        now += then if index > level_at else catching_up
        if trial.fails(index, now, helped=index >= level_at and index % 2 == 0):
            ended = index
            break
    assert ended == ends_at
