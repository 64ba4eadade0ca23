import itertools
import time

import pytest

from tests.pipeline.conftest import THRESHOLDS, Counting, wait_until
from yolotrt import YoloTrtError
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


def test_a_failure_of_the_runtime_is_raised_and_not_blamed_on_a_picture(pipeline, echo):
    def fail(*_):
        raise YoloTrtError("the GPU fell off the bus")

    echo.run = fail
    with pytest.raises(YoloTrtError, match="fell off"):
        next(pipeline.pictures([1, 2], THRESHOLDS))


@pytest.mark.parametrize(("videos", "length", "spares"), [(1, LONG, 7), (8, LONG, 0), (1, 9, 0)])
def test_a_long_job_of_few_videos_has_spare_decoders(pipeline, videos, length, spares):
    class Asking(Counting):
        def frames(self, reading):
            yield YoloTrtError(str(reading.gpu.spares))

    sources = [Asking("a", (), length=length)] * videos
    assert names(pipeline.sources(sources, THRESHOLDS)) == [str(spares)] * videos
