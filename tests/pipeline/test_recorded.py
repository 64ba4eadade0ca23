import itertools
import threading
import time
import weakref

import pytest

from tests.pipeline.conftest import THRESHOLDS, Counting, wait_until
from yolotrt import YoloTrtError
from yolotrt import pipeline as pipeline_module
from yolotrt.pipeline import LONG, Pipeline, ordered


def names(outcomes):
    return [
        str(one) if isinstance(one, Exception) else (one[0].source, one[1].width)
        for one in outcomes
    ]


@pytest.mark.parametrize(
    ("length", "options", "batch"),
    [(LONG - 1, {}, 1), (LONG, {}, 32), (None, {}, 32), (10_000, {"max_frames": 1}, 1)],
)
def test_the_job_fixes_the_batch_and_timing_never_changes_it(
    pipeline, echo, length, options, batch
):
    def uneven():
        for number in range(40):
            time.sleep(0.01 * (number < 3))
            yield number

    outcomes = pipeline.sources([Counting("a", uneven(), length=length)], THRESHOLDS, **options)
    assert names(outcomes) == [("a", number) for number in range(40)]
    assert (echo.prepared, {size for size, _ in echo.runs}) == ([batch], {batch})


def test_only_a_stated_length_or_a_chosen_batch_widens_a_stream(pipeline, echo):
    for pictures in (range(LONG), (number for number in range(4 * LONG))):
        list(pipeline.pictures(pictures, THRESHOLDS))
    list(Pipeline(echo, echo, 8).pictures(iter([1]), THRESHOLDS))
    assert echo.prepared == [32, 1, 8]


def test_later_videos_run_while_the_first_stalls_and_still_come_after_it(pipeline):
    later = [Counting(name, range(500)) for name in "bcd"]

    def stalling():
        yield 0
        wait_until(lambda: all(len(video.given) == 500 for video in later))
        yield 1
        raise YoloTrtError("a: is cut short")

    outcomes = pipeline.sources([Counting("a", stalling()), *later], THRESHOLDS, images=False)
    rest = list(itertools.product("bcd", range(500)))
    assert names(outcomes) == [("a", 0), ("a", 1), "a: is cut short", *rest]


def test_what_waits_for_the_caller_is_bounded_in_bytes(pipeline, monkeypatch):
    monkeypatch.setattr(ordered, "HELD_BYTES", 50_000)
    videos = [Counting(name, range(300)) for name in "abc"]
    outcomes = pipeline.sources(videos, THRESHOLDS)
    next(outcomes)
    time.sleep(0.2)
    assert sum(len(video.given) for video in videos) < 150
    assert names(outcomes) == list(itertools.product("abc", range(300)))[1:]


def test_frames_that_wait_for_an_earlier_source_are_described_meanwhile(echo):
    described = []

    def describe(frame, found):
        described.append(frame.source)
        return str(1 / found.width)

    def held_back():
        wait_until(lambda: len(described) == 3)
        yield 1

    sources = [Counting("a", held_back()), Counting("b", [2, 0, 4])]
    outcomes = Pipeline(echo, echo, describe=describe).sources(sources, THRESHOLDS)
    assert [frame.description for frame, _ in outcomes] == ["", "0.5", "", "0.25"]


def test_a_failure_of_the_runtime_is_raised_and_not_blamed_on_a_picture(pipeline, echo):
    def fail(*_):
        raise YoloTrtError("the GPU fell off the bus")

    echo.run = fail
    with pytest.raises(YoloTrtError, match="fell off"):
        next(pipeline.pictures([1, 2], THRESHOLDS))


@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("videos", [1, 8, 20])
def test_the_last_video_that_is_left_has_all_other_decoders(pipeline, videos, images):
    class Waiting(Counting):
        def frames(self, reading):
            wait_until(lambda: reading.gpu.spares() == pipeline_module._VIDEO_DECODERS - 1)
            yield from super().frames(reading)

    sources = [Waiting("a", [0], length=LONG), *[Counting("b", [0])] * (videos - 1)]
    outcomes = pipeline.sources(sources, THRESHOLDS, images=images)
    assert names(outcomes) == [("a", 0), *[("b", 0)] * (videos - 1)]


@pytest.mark.parametrize("images", [False, True])
def test_a_video_that_waits_for_its_turn_leaves_the_decoders_to_the_first(
    pipeline, images, monkeypatch
):
    class First(Counting):
        def frames(self, reading):
            wait_until(lambda: later.given and reading.gpu.spares() == most)
            assert len(later.given) < 300
            assert (offered[0] > 0, offered[-1]) == (not images, 0)
            yield from super().frames(reading)

    class Later(Counting):
        def frames(self, reading):
            for frame in super().frames(reading):
                offered.append(reading.gpu.spares())
                yield frame

    monkeypatch.setattr(ordered, "HELD_BYTES", 100_000)
    later, offered, most = Later("b", range(300)), [], pipeline_module._VIDEO_DECODERS - 1
    outcomes = pipeline.sources([First("a", [0], length=LONG), later], THRESHOLDS, images=images)
    assert len(list(outcomes)) == 301


@pytest.mark.parametrize(("length", "nbytes"), [(LONG, 1 << 30), (9, 0)])
def test_only_a_long_job_has_memory_for_spare_decoders(pipeline, echo, length, nbytes):
    class Asking(Counting):
        def frames(self, reading):
            yield YoloTrtError(str(reading.gpu.spare_bytes))

    echo.gpu_memory = 16 << 30
    assert names(pipeline.sources([Asking("a", (), length=length)], THRESHOLDS)) == [str(nbytes)]


def test_the_decoders_are_closed_only_after_the_last_result(pipeline):
    class Noting(Counting):
        def frames(self, reading):
            decoders.append(weakref.ref(reading.gpu))
            yield from super().frames(reading)

    decoders, before = [], set(threading.enumerate())
    outcomes = pipeline.sources([Noting("a", [0])], THRESHOLDS)
    next(outcomes)
    wait_until(lambda: "yolotrt-read" not in {t.name for t in set(threading.enumerate()) - before})
    assert decoders[0]() is not None
    assert not list(outcomes)
    assert decoders[0]() is None
