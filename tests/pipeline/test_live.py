import itertools
import logging
import threading
import time
from queue import SimpleQueue

import numpy as np

from tests.pipeline.conftest import THRESHOLDS, Counting, wait_until
from yolotrt import YoloTrtError
from yolotrt.media import Frame
from yolotrt.pipeline import MANY_CAMERAS, Job, Pipeline, Thresholds, live


def test_cameras_take_turns_and_a_stale_frame_gives_way(monkeypatch):
    queue = live.NewestFrames()

    def taken(arrivals):
        for camera, index in arrivals:
            queue.append(Job(Frame(camera, int(index), None), THRESHOLDS))
        jobs = [queue.popleft() for _ in iter(queue.__len__, 0)]
        return [f"{job.frame.source}{job.frame.index}" for job in jobs]

    monkeypatch.setattr(live, "_STALE", 1000)
    assert taken(["a0", "a1", "a2", "a3", "a4", "b0", "b1"]) == ["a2", "b0", "a3", "b1", "a4"]
    monkeypatch.setattr(live, "_STALE", -1)
    assert taken(["a5", "a6", "b2"]) == ["a6", "b2"]
    assert queue.dropped == {"a": 3}


def test_many_cameras_share_a_batch_and_one_alone_does_not_wait_for_it(pipeline, echo):
    rush = threading.Event()

    def late():
        assert rush.wait(60)
        yield 7

    cameras = [Counting(str(n), late(), live=True) for n in range(3 * MANY_CAMERAS)]
    outcomes = pipeline.sources([Counting("first", [5], live=True), *cameras], THRESHOLDS)
    assert (next(outcomes)[1].width, echo.runs) == (5, [(1, 1)])
    echo.open.clear()
    rush.set()
    wait_until(lambda: all(camera.given for camera in cameras))
    time.sleep(0.1)
    echo.open.set()
    assert sorted(frame.source for frame, _ in outcomes) == sorted(c.name for c in cameras)
    assert max(count for _, count in echo.runs) >= MANY_CAMERAS


def test_a_batch_of_1_turns_that_off(echo):
    cameras = [Counting(str(n), [0], live=True) for n in range(3 * MANY_CAMERAS)]
    assert len(list(Pipeline(echo, echo, 1).sources(cameras, THRESHOLDS))) == len(cameras)
    assert set(echo.runs) == {(1, 1)}


def test_a_silent_or_failing_camera_holds_up_no_other(pipeline, caplog):
    caplog.set_level(logging.INFO, "yolotrt")

    def silent():
        yield from ()
        cameras[0].stop.wait(60)

    def failing():
        yield from ()
        raise YoloTrtError("b: was lost")

    def sound():
        for number in itertools.count():
            time.sleep(0.001)
            yield number

    kinds = {"a": silent, "b": failing, "c": sound}
    cameras = [Counting(name, frames(), live=True) for name, frames in kinds.items()]
    outcomes, numbers, errors = pipeline.sources(cameras, THRESHOLDS), [], []
    while len(numbers) < 30 or not errors:
        outcome = next(outcomes)
        errors.append(str(outcome)) if isinstance(outcome, Exception) else numbers.append(
            outcome[1].width
        )
    outcomes.close()
    assert (errors, numbers) == (["b: was lost"], sorted(set(numbers)))
    assert caplog.messages[-1].startswith("c: ") and "frames/s; dropped" in caplog.messages[-1]


def test_requests_share_batches_only_with_the_same_thresholds(pipeline, echo):
    requests, done = pipeline.requests(), SimpleQueue()
    echo.open.clear()
    for n in range(60):
        thresholds = Thresholds(0.5 if n % 4 else 0.1, 0.45)
        requests.submit(Job(Frame("", n, np.int64(n)), thresholds), done.put)
    echo.open.set()
    outcomes = [done.get(timeout=60).outcome() for _ in range(60)]
    assert [(frame.index, found.width) for frame, found in outcomes] == [(n, n) for n in range(60)]
    assert 1 < max(count for _, count in echo.runs) <= 24
    requests.submit(Job(Frame("bad", 0, b"x"), THRESHOLDS), done.put)
    assert "bad" in str(done.get(timeout=60).outcome())
    requests.close()
