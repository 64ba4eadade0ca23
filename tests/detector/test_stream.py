import itertools
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from tests.support import DOG, ROOT, assert_same
from yolotrt import Detector, YoloTrtError
from yolotrt.pipeline import LONG


@pytest.mark.parametrize("count", [0, 1, 5, LONG + 7])
@pytest.mark.parametrize("container", [list, iter, lambda items: (item for item in items)])
def test_any_count_of_mixed_sizes_keeps_its_order(count, container, detect, cases):
    chosen = [cases[i] for i in np.random.default_rng(0).integers(0, 2, count)]
    results = detect.batch(container([picture for picture, _ in chosen]))
    assert len(results) == count
    for (_, expected), found in zip(chosen, results, strict=True):
        assert_same(expected, found)


def test_a_chosen_batch_has_no_cap_and_takes_pictures_with_nothing(residual, runtime, cases):
    pictures = [cases[0][0], np.full((9, 9, 3), 127, np.uint8), cases[1][0]] * 11
    with Detector(residual, runtime=runtime, batch=32) as detect:
        results = detect.batch(pictures, conf=0.1)
        assert {len(found) for found in results[1::3]} == {0}
        assert_same(cases[1][1], results[-1])
        assert {len(found) for found in detect.batch(pictures, conf=0, iou=1)} == {
            detect.spec.rows * 3
        }


def test_a_generator_may_reuse_its_array(detect, cases):
    picture, expected = cases[0]

    def frames():
        frame = np.empty_like(picture)
        for _ in range(20):
            frame[:] = picture
            yield frame
            frame[:] = 0

    for found in detect.stream(frames()):
        assert_same(expected, found)


def test_an_endless_source_is_read_a_bounded_way_ahead_and_let_go(detect, cases):
    pulled = itertools.count()
    stream = detect.stream(cases[0][0] for _ in pulled)
    next(stream)
    time.sleep(0.3)
    assert next(pulled) < 80
    stream.close()
    for thread in threading.enumerate():
        if thread.name.startswith("yolotrt"):
            thread.join(30)
            assert not thread.is_alive()


def test_a_result_does_not_wait_for_the_next_picture(residual, runtime, cases):
    seen = threading.Event()

    def slow():
        yield cases[0][0]
        assert seen.wait(60)

    with Detector(residual, runtime=runtime, conf=0.1, batch=32) as detect:
        for found in detect.stream(slow()):
            assert_same(cases[0][1], found)
            seen.set()


def test_a_bad_picture_raises_in_its_place_or_is_yielded(detect, cases):
    pictures = [cases[0][0], "absent.jpg", np.zeros((4, 4, 3)), cases[1][0]]
    stream = detect.stream(pictures)
    assert_same(cases[0][1], next(stream))
    with pytest.raises(YoloTrtError, match=r"absent\.jpg"):
        next(stream)
    first, absent, floats, last = detect.stream(pictures, errors="yield")
    assert ("absent.jpg" in str(absent), "float64" in str(floats)) == (True, True)
    assert_same(cases[0][1], first)
    assert_same(cases[1][1], last)


def test_the_sources_own_error_comes_after_its_pictures(detect, cases):
    def failing():
        yield cases[0][0]
        raise KeyError("camera")

    stream = detect.stream(failing())
    assert_same(cases[0][1], next(stream))
    with pytest.raises(KeyError, match="camera"):
        next(stream)


@pytest.mark.parametrize("one", [DOG, str(DOG), b"x", np.zeros((8, 8, 3), np.uint8), None])
def test_one_picture_is_not_taken_for_many(one, residual):
    with pytest.raises(YoloTrtError, match="several pictures"):
        Detector(residual, runtime="cpu").batch(one)


def test_exit_is_clean_with_a_stream_under_way(residual, runtime):
    script = (
        "import itertools, sys, yolotrt\n"
        "detect = yolotrt.Detector(sys.argv[1], runtime=sys.argv[2], batch=1)\n"
        "stream = detect.stream(itertools.repeat(sys.argv[3]))\n"
        "print(next(stream).width)"
    )
    command = [sys.executable, "-c", script, residual, runtime, DOG]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stdout) == (0, "768\n"), result.stderr
    assert "Error" not in result.stderr
