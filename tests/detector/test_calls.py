import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from tests.support import DOG, assert_same, yolotrt
from yolotrt import Detector, YoloTrtError


def read_only(picture):
    copy = picture.copy()
    copy.flags.writeable = False
    return copy


VIEWS = {
    "plain": lambda p: p,
    "read-only": read_only,
    "crop": lambda p: np.pad(p, [(3, 4), (5, 6), (0, 0)])[3:-4, 5:-6],
    "from RGB": lambda p: p[:, :, ::-1].copy()[:, :, ::-1],
    "mirrored": lambda p: p[::-1, ::-1].copy()[::-1, ::-1],
    "planar": lambda p: p.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "column-major": np.asfortranarray,
    "every other": lambda p: p.repeat(2, 0).repeat(2, 1)[::2, ::2],
    "alpha": lambda p: cv2.cvtColor(p, cv2.COLOR_BGR2BGRA),
    "encoded": lambda p: cv2.imencode(".png", p)[1].tobytes(),
}


def test_any_layout_gives_darknets_detections(detect, cases):
    for picture, expected in cases:
        for view in VIEWS.values():
            assert_same(expected, detect(view(picture)))


def test_layouts_agree_when_most_rows_are_skipped(detect):
    picture = cv2.imread(str(DOG))
    for view in VIEWS.values():
        assert detect(view(picture)).to_dicts() == detect(picture).to_dicts() != []


def test_a_grey_array_is_its_three_channel_twin(detect, cases):
    grey = cases[0][0][:, :, 1]
    expected = detect(np.dstack([grey] * 3), conf=0.01).to_dicts()
    assert expected
    assert detect(grey, conf=0.01).to_dicts() == expected
    assert detect(grey[:, :, None], conf=0.01).to_dicts() == expected


def test_results_are_best_first_and_own_their_arrays(detect, cases):
    first = detect(cases[0][0])
    before = first.to_dicts()
    detect(cases[1][0])
    assert first.to_dicts() == before
    assert (np.diff(first.confidence) <= 0).all()


def test_no_row_is_capped(detect, cases):
    picture, expected = cases[0]
    assert len(detect(picture, conf=0, iou=1)) == detect.spec.rows * len(detect.names)
    assert_same(expected, detect(picture))


def test_no_detections_is_an_empty_result(detect, cases):
    found = detect(cases[0][0], conf=1)
    assert (len(found), found.xyxy.shape, found.class_name.shape) == (0, (0, 4), (0,))


def test_threads_get_what_one_thread_gets(detect, cases):
    pictures = [picture for picture, _ in cases] * 40
    alone = [detect(picture).to_dicts() for picture in pictures[:2]] * 40
    with ThreadPoolExecutor(8) as pool:
        assert [found.to_dicts() for found in pool.map(detect, pictures)] == alone


def test_two_detectors_coexist(detect, residual, runtime, cases):
    picture, expected = cases[0]
    with Detector(residual, runtime=runtime, conf=0.1) as other:
        assert_same(expected, other(picture))
        assert_same(expected, detect(picture))
    assert_same(expected, detect(picture))


def test_closing_under_other_threads_is_an_error_for_them(detect, cases):
    started = threading.Event()

    def work():
        while True:
            detect(cases[0][0])
            started.set()

    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(work) for _ in range(4)]
        started.wait(60)
        detect.close()
    for job in jobs:
        with pytest.raises(YoloTrtError, match="closed"):
            job.result()


@pytest.mark.parametrize("classes", [[1, 2], ["1", 2], np.array([1, 2])])
def test_classes_filter_the_rows(classes, residual, cases):
    picture, expected = cases[0]
    found = Detector(residual, runtime="cpu", conf=0.1, classes=classes)(picture)
    assert_same(expected[expected.class_id > 0], found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conf": 50}, "conf is 50; give a number from 0 to 1"),
        ({"conf": float("nan")}, "conf is nan"),
        ({"iou": -0.1}, "iou is -0.1"),
        ({"iou": "0.5"}, "iou is '0.5'"),
        ({"runtime": "gpu"}, "choose from auto, tensorrt, cuda, cpu"),
        ({"precision": "half"}, "choose from fp32, fp16, int8"),
        ({"precision": "int8"}, "--calibration"),
        ({"darknet": "hank"}, "choose from pjreddie"),
        ({"classes": ["cow"]}, "no class 'cow'"),
        ({"classes": 3}, "a number from 0 to 2"),
        ({"names": ["a", "b", "c"]}, "names is a list; give the path"),
        ({"model": 3}, "model is a"),
        ({"batch": 0}, "batch is 0"),
        ({"device": "cuda:0"}, "number of a GPU"),
        ({"model": "yolov3tiny"}, "did you mean yolov3-tiny"),
    ],
)
def test_bad_options_are_named(options, message, residual):
    with pytest.raises(YoloTrtError, match=message):
        Detector(**{"model": residual, "runtime": "cpu", **options})


def test_weights_given_as_the_model_are_told_apart(tiny_weights):
    with pytest.raises(YoloTrtError, match="its weights as --weights"):
        Detector(tiny_weights / "yolov3-tiny.weights", runtime="cpu")


def test_bench_reports_each_measure(residual, runtime):
    result = yolotrt("bench", DOG, "--model", residual, "--runtime", runtime, "--count", 20)
    assert result.returncode == 0, result.stderr
    for measure in ("median", "p99", "pictures/s", "postprocess", "memory"):
        assert measure in result.stdout
