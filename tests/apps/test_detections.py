import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from yolotrt import Detections, YoloTrtError
from yolotrt.vision.drawing import colour

BOXES = [[10.5, 20.25, 30.5, 40.0], [-8.0, -4.0, 6.0, 70.0], [90.0, 10.0, 95.0, 20.0]]
IMAGE = np.arange(60 * 80 * 3).reshape(60, 80, 3)


@pytest.fixture
def found():
    scores = np.array([0.875, 0.5, 0.25], np.float32)
    return Detections(
        np.array(BOXES, np.float32), scores, np.array([1, 0, 1]), ("犬", "cat"), 80, 60
    )


def test_dicts_are_plain_values(found):
    rows = json.loads(json.dumps(found.to_dicts()))
    assert rows[0] == {"class_id": 1, "class_name": "cat", "confidence": 0.875, "xyxy": BOXES[0]}
    assert [row["class_name"] for row in rows] == ["cat", "犬", "cat"]


def test_lists_make_the_same_columns_as_arrays(found):
    made = Detections(BOXES, [0.875, 0.5, 0.25], [1, 0, 1], ["犬", "cat"], 80, 60)
    assert made.to_dicts() == found.to_dicts()
    assert (made.xyxy.dtype, made.names) == (np.float32, found.names)
    assert Detections([], [], [], ["cat"], 80, 60).xywh.shape == (0, 4)


@pytest.mark.parametrize(
    "columns",
    [
        {"xyxy": BOXES[:2]},
        {"xyxy": BOXES[0], "confidence": 0.5, "class_id": 0},
        {"class_id": [0]},
        {"track_id": [1]},
    ],
)
def test_columns_that_do_not_fit_are_refused(columns, found):
    with pytest.raises(YoloTrtError, match="for N boxes give"):
        replace(found, **columns)


def test_xywh_is_the_top_left_corner_and_the_size(found):
    assert found.xywh.tolist() == [[10.5, 20.25, 20, 19.75], [-8, -4, 14, 74], [90, 10, 5, 10]]


def test_track_numbers_follow_their_rows(found):
    tracked = replace(found, track_id=[7, 8, 9])
    assert [row["track_id"] for row in tracked[[2, 0]].clip().to_dicts()] == [9, 7]
    assert "cat #7: 88%" in repr(tracked)
    assert found[:1].track_id is None
    black = np.zeros((60, 80, 3), np.uint8)
    assert tracked.draw(black) != found.draw(black)


def test_they_draw_themselves_in_rgb_for_a_notebook(found):
    blue = np.full((60, 80, 3), (255, 0, 0), np.uint8)
    image = found.draw(blue)
    assert image.getpixel((50, 55)) == (0, 0, 255)
    assert image.getpixel((20, 40)) == colour(1)[::-1]
    assert image._repr_png_().startswith(b"\x89PNG")


def test_rows_are_chosen_as_copies(found):
    assert found[found.class_name == "cat"].confidence.tolist() == [0.875, 0.25]
    assert [len(found[rows]) for rows in (0, -1, slice(1, None), [2, 0], [])] == [1, 1, 2, 2, 0]
    assert [row.class_id.tolist() for row in found] == [[1], [0], [1]]
    found[:].xyxy[:] = 0
    assert found.clip().xyxy.tolist() == [BOXES[0], [0, 0, 6, 60], [80, 10, 80, 20]]
    assert found.xyxy.tolist() == BOXES


def test_crops_hold_the_pixels_that_a_box_touches(found):
    inside, clipped, outside = found.crops(IMAGE)
    assert np.array_equal(inside, IMAGE[20:40, 10:31])
    assert np.array_equal(clipped, IMAGE[:, :6])
    assert outside.size == 0
    assert not np.shares_memory(inside, IMAGE)
    with pytest.raises(YoloTrtError, match="60 rows and 80 columns"):
        found.crops(IMAGE[:30])


def test_repr_is_readable_and_bounded(found):
    assert repr(found[:2]) == (
        "Detections: 2 in 80x60\n  cat: 88% at (10, 20, 30, 40)\n  犬: 50% at (-8, -4, 6, 70)"
    )
    assert repr(found[[0] * 500]).splitlines()[11:] == ["  and 490 more"]


def test_no_detections(found):
    none = found[found.confidence > 1]
    assert (none.to_dicts(), none.crops(IMAGE), none.clip().xyxy.shape) == ([], [], (0, 4))
    assert repr(none) == "Detections: 0 in 80x60"


def test_supervision_takes_and_draws_them(found):
    supervision = pytest.importorskip("supervision")
    theirs = found.to_supervision()
    assert theirs.xyxy.tolist() == BOXES
    assert theirs.confidence.tolist() == [0.875, 0.5, 0.25]
    assert theirs[theirs.class_id == 0]["class_name"].tolist() == ["犬"]
    for annotator in (supervision.BoxAnnotator(), supervision.LabelAnnotator()):
        assert annotator.annotate(np.zeros((60, 80, 3), np.uint8), theirs).any()
    assert len(supervision.Detections.merge([theirs, found[[]].to_supervision()])) == 3


def test_without_supervision_the_error_says_what_to_install(found, monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(YoloTrtError, match="pip install supervision"):
        found.to_supervision()
