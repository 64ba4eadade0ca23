"""Each planted fault of a deployment is caught and named, and a sound one is blamed for nothing."""

from dataclasses import replace

import numpy as np
import pytest

from tests.goldens import FOLDER
from tests.regression import writers
from tests.regression.small import golden
from yolotrt import Detector
from yolotrt.regression import verify
from yolotrt.regression.golden import read_golden
from yolotrt.vision.accuracy import box_iou

TRAINED = FOLDER / "yolov3-tiny.json"
NETWORK = np.array([416, 416])


def on_boxes(change):
    """`change` takes corners as (N, 2, 2), the picture's size, and its share of a letterbox."""

    def fault(found):
        size = np.array([found.width, found.height])
        share = size * (NETWORK / size).min() / NETWORK
        corners = change(found.xyxy.reshape(-1, 2, 2), size, share)
        return replace(found, xyxy=corners.reshape(-1, 4).astype(np.float32))

    return fault


def offset(step):
    return lambda found: replace(found, class_id=found.class_id + step)


def one_label(found):
    return found[np.sort(np.unique(found.xyxy, axis=0, return_index=True)[1])]


def nms(found, iou=0.45, across=False):
    ious, kept = box_iou(found.xyxy, found.xyxy), []
    for row in range(len(found)):
        rivals = [k for k in kept if across or found.class_id[k] == found.class_id[row]]
        if not (ious[row, rivals] > iou).any():
            kept.append(row)
    return found[np.array(kept, int)]


missed_letterbox = on_boxes(lambda box, size, share: box * share + (1 - share) / 2 * size)

FAULTS = {
    "missed letterbox": (missed_letterbox, ["letterbox"]),
    "letterbox undone twice": (
        on_boxes(lambda box, size, share: (box - (1 - share) / 2 * size) / share),
        ["letterbox"],
    ),
    "padding left in": (
        on_boxes(lambda box, size, share: box + (1 - share) / 2 * size / share),
        ["letterbox"],
    ),
    "corner letterbox": (on_boxes(lambda box, _, share: box * share), ["letterbox"]),
    "network pixels": (on_boxes(lambda box, size, _: box / size * NETWORK), ["network-pixels"]),
    "scaled": (on_boxes(lambda box, *_: box * 1.1), ["scaled"]),
    "shifted": (on_boxes(lambda box, *_: box + np.array([3, -2])), ["shifted"]),
    "class + 1": (offset(1), ["class-offset"]),
    "class - 1": (offset(-1), ["class-offset"]),
    "across classes": (lambda found: nms(found, across=True), ["nms-across-classes"]),
    "two at once": (
        lambda found: offset(1)(missed_letterbox(found)),
        ["letterbox", "class-offset"],
    ),
}
NEEDING_ALL_ROWS = {
    "one label": (one_label, ["one-label"]),
    "threshold": (lambda found: found[found.confidence > 0.3], ["threshold"]),
    "scores": (lambda found: replace(found, confidence=found.confidence**0.5), ["scores"]),
}
ONLY_IN_PIXELS = {
    "fractions": (on_boxes(lambda box, size, _: box / size), ["fractions"]),
    "width and height": (
        on_boxes(lambda box, *_: np.stack([box[:, 0], box[:, 1] - box[:, 0]], 1)),
        ["layout"],
    ),
    "y first": (on_boxes(lambda box, *_: box[..., ::-1]), ["layout"]),
    "clipped": (lambda found: found.clip(), ["clipped"]),
    "strict NMS": (lambda found: nms(found, 0.2), ["nms-threshold"]),
    "other names": (
        lambda found: replace(found, class_id=np.where(found.class_id == 2, 50, found.class_id)),
        ["classes"],
    ),
}
CASES = [
    *((name, write) for name in FAULTS for write in (writers.json_lines, writers.labels)),
    *((name, write) for name in ("missed letterbox", "class + 1") for write in writers.ALL[1:]),
    *((name, writers.kitti) for name in ("shifted", "across classes", *NEEDING_ALL_ROWS)),
    *(("threshold", write) for write in (writers.labels, writers.unscored_kitti)),
    *((name, writers.json_lines) for name in (*NEEDING_ALL_ROWS, *ONLY_IN_PIXELS)),
]


def names(result):
    return [cause.name for cause in result.causes]


def planted(fault, write, folder, path=TRAINED):
    results = [(each.path.name, fault(each.detections)) for each in read_golden(path).pictures]
    return verify(path, detections=write(results, folder))


@pytest.mark.parametrize(
    ("name", "write"), dict.fromkeys(CASES), ids=lambda value: getattr(value, "__name__", None)
)
def test_a_fault_in_saved_results(name, write, tmp_path):
    fault, causes = (FAULTS | NEEDING_ALL_ROWS | ONLY_IN_PIXELS)[name]
    result = planted(fault, write, tmp_path)
    assert not result
    assert names(result) == causes, str(result)
    assert result.causes[0].text in str(result).splitlines()[-1]


def test_a_shift_is_measured(tmp_path):
    (cause,) = planted(FAULTS["shifted"][0], writers.json_lines, tmp_path).causes
    assert cause.text == "the boxes are shifted by 3.0 px across and -2.0 px down"


@pytest.mark.parametrize(
    "fault",
    [
        lambda found: found[1:],
        lambda found: found[:0],
        lambda found: replace(found, confidence=found.confidence + 0.002),
        on_boxes(lambda box, *_: box + np.random.default_rng(0).normal(0, 2, box.shape)),
        on_boxes(
            lambda box, size, _: np.sort(np.random.default_rng(0).random(box.shape), 1) * size
        ),
    ],
    ids=["best lost", "nothing", "rounding", "noise", "other boxes"],
)
def test_differences_with_no_pattern_get_no_name(fault, tmp_path):
    result = planted(fault, writers.json_lines, tmp_path)
    assert not result and not result.causes, str(result)


def jittered(found):
    """As from a network that was given a slightly different input."""
    return on_boxes(lambda box, *_: box + np.random.default_rng(0).normal(0, 0.5, box.shape))(found)


@pytest.mark.parametrize("write", [writers.json_lines, writers.labels])
def test_one_odd_row_is_a_pattern_only_if_the_others_are_right(write, tmp_path):
    (picture, *_) = read_golden(TRAINED).pictures
    classes, counts = np.unique(picture.detections.class_id, return_counts=True)

    def renamed(found):
        rare = found.class_id == classes[counts == 1][0]
        return replace(found, class_id=np.where(rare, 50, found.class_id))

    assert names(planted(renamed, write, tmp_path)) == ["classes"]
    assert names(planted(lambda found: renamed(jittered(found)), write, tmp_path)) == []


def test_many_odd_rows_are_a_pattern_even_among_inexact_ones(tmp_path):
    result = planted(lambda found: jittered(nms(found, across=True)), writers.json_lines, tmp_path)
    assert names(result) == ["nms-across-classes"]


@pytest.fixture(scope="module")
def detectors(small):
    with (
        Detector(small["pjreddie"], runtime="cpu", conf=0.1) as pjreddie,
        Detector(small["alexeyab"], runtime="cpu", conf=0.1) as alexeyab,
    ):
        yield {"pjreddie": pjreddie, "alexeyab": alexeyab}


@pytest.mark.parametrize(
    ("fork", "select", "causes"),
    [
        ("pjreddie", nms, []),
        ("pjreddie", lambda found: nms(one_label(found)), ["one-label"]),
        ("pjreddie", lambda found: nms(found, across=True), ["nms-across-classes"]),
        ("pjreddie", lambda found: found, ["nms-threshold"]),
        ("alexeyab", nms, ["nms-kind"]),
    ],
)
def test_a_users_own_choice_among_the_networks_boxes(detectors, fork, select, causes):
    result = verify(golden(fork), lambda path: select(detectors[fork](path, iou=1)))
    assert (result.passed, names(result)) == (not causes, causes), str(result)


def test_rounding_in_fp16_is_no_pattern(fork):
    result = verify(golden(fork), runtime="cpu", precision="fp16")
    assert not result and not result.causes
