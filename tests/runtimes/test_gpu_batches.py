"""The GPU runtime's host code with batches and with too little memory, on the stand-in GPU."""

import gc
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from tests.apps.footage import film
from tests.support import assert_same, golden_cases
from yolotrt import Detector, YoloTrtError
from yolotrt.media import nvdec
from yolotrt.pipeline import batching
from yolotrt.runtimes.gpu import driver, execution, launching


def detector(residual, **options):
    return Detector(residual, runtime="tensorrt", conf=0.1, **options)


def test_a_result_does_not_depend_on_its_place_in_a_batch(residual, any_gpu):
    cases = golden_cases()
    chosen = np.random.default_rng(0).integers(0, len(cases), 11)
    with detector(residual, batch=4) as detect:
        results = detect.batch([cases[i][0] for i in chosen])
    for i, found in zip(chosen, results, strict=True):
        assert_same(cases[i][1], found)
        assert found.to_dicts() == results[list(chosen).index(i)].to_dicts()


def test_there_is_room_for_any_number_of_candidates(residual, stand_in):
    picture, _ = golden_cases()[0]
    with detector(residual) as detect:
        assert len(detect(picture, conf=0, iou=1)) == detect.spec.rows * len(detect.names)


def test_threads_share_a_detector(residual, stand_in):
    cases = golden_cases() * 6
    with detector(residual) as detect, ThreadPoolExecutor(6) as pool:
        for (_, expected), found in zip(
            cases, pool.map(detect, [p for p, _ in cases]), strict=True
        ):
            assert_same(expected, found)


@pytest.mark.parametrize(("batch", "slots"), [(1, 4), (2, 3)])
def test_every_graph_is_captured_before_a_video_decoder_opens(
    batch, slots, residual, stand_in, tmp_path, monkeypatch
):
    events, slot = [], execution.Slot
    monkeypatch.setattr(execution, "Slot", lambda program: events.append("slot") or slot(program))
    monkeypatch.setattr(nvdec, "open_codec", lambda *_: events.append("decoder"))
    (path := tmp_path / "v.mp4").write_bytes(film("mp4", stamps=range(12)))
    with detector(residual, batch=batch) as detect:
        assert len(list(detect.scan(path))) == 12
    assert events[-1 - slots :] == ["slot"] * slots + ["decoder"]


def spoil_captures(monkeypatch, turns):
    """Have another thread wait for the context after each turn's kernels, if the turn is true."""
    enqueue = launching.Calls.enqueue

    def wait():
        with closing(driver.Context(0)) as context, context:
            driver.driver.cuCtxSynchronize()

    def spoiled(self):
        enqueue(self)
        if next(turns, False):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(wait).result()

    monkeypatch.setattr(launching.Calls, "enqueue", spoiled)


def test_a_capture_that_another_thread_spoils_is_made_again(residual, any_gpu, monkeypatch):
    picture, expected = golden_cases()[0]
    detector(residual).close()
    spoil_captures(monkeypatch, turns := iter([True, False, True, True]))
    with detector(residual) as detect:
        assert_same(expected, detect(picture))
    assert not list(turns)


def test_but_not_for_ever(residual, stand_in, monkeypatch):
    detector(residual).close()
    monkeypatch.setattr(driver, "_CAPTURE_PAUSE", 0)
    spoil_captures(monkeypatch, itertools.repeat(True))
    with pytest.raises(YoloTrtError, match="CAPTURE_INVALIDATED"):
        detector(residual)


def test_any_allocation_may_fail_and_nothing_leaks(residual, stand_in):
    picture, expected = golden_cases()[0]
    detector(residual, batch=2).batch([picture])  # builds both engines
    for allowed in itertools.count():
        stand_in.allocations_left = allowed
        try:
            with detector(residual, batch=2) as detect:
                results = [detect(picture), *detect.batch([picture])]
            break
        except YoloTrtError as error:
            assert "out of GPU memory" in str(error)
        finally:
            gc.collect(0)
            assert stand_in.used == 0
    assert allowed > 10
    for found in results:
        assert_same(expected, found)


def test_lack_of_memory_is_not_blamed_on_a_picture_and_is_outlived(residual, stand_in):
    picture, expected = golden_cases()[0]
    with detector(residual) as detect:
        stand_in.limit = stand_in.used + 10_000_000
        stream = detect.stream([picture, np.zeros((3000, 3000, 3), np.uint8)], errors="yield")
        assert_same(expected, next(stream))
        with pytest.raises(YoloTrtError, match="out of GPU memory"):
            next(stream)
        assert_same(expected, detect(picture))


def test_large_pictures_are_read_ahead_only_up_to_a_number_of_bytes(
    residual, stand_in, monkeypatch
):
    large = np.zeros((1000, 1000, 3), np.uint8)
    monkeypatch.setattr(batching, "STAGED_BYTES", 3 * large.nbytes)
    with detector(residual, batch=4) as detect:
        detect.batch([large[:9, :9]] * 40)
        before = stand_in.peak
        assert len(detect.batch([large] * 40)) == 40
    assert stand_in.peak - before < 7 * large.nbytes
