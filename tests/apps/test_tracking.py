"""--track, on boxes whose true identities are known."""

import sys

import numpy as np
import pytest

from tests.apps.media import picture, records, video
from yolotrt import Detections
from yolotrt.media import Frame
from yolotrt.tracking import Tracker

pytest.importorskip("edgefirst.tracker")


def ids(tracker, index, *objects, source="v.mp4", live=False):
    """Each object is a class and its box's left and top."""
    boxes = np.array([[x, y, x + 80, y + 160] for _, x, y in objects], np.float32).reshape(-1, 4)
    classes = np.array([class_id for class_id, *_ in objects], np.int64)
    found = Detections(boxes, np.full(len(boxes), 0.3, np.float32), classes, ("a", "b"), 1920, 1080)
    frame = Frame(source, index, None, 25, live, index / 25)
    return tracker.update(frame, found).track_id.tolist()


def test_objects_keep_their_numbers_as_they_cross_and_are_missed():
    tracker = Tracker()
    for index in range(60):
        objects = {1: (0, 10 * index, 0), 2: (0, 600 - 10 * index, 40)}
        seen = [[1, 2], [2, 1], [1], []][index % 4]
        assert ids(tracker, index, *(objects[number] for number in seen)) == seen


def test_another_class_or_a_long_absence_makes_a_new_object():
    tracker = Tracker()
    assert ids(tracker, 0, (0, 50, 0)) == [1]
    assert ids(tracker, 1, (1, 50, 0)) == [2]
    assert ids(tracker, 2, (1, 50, 0), (0, 50, 0)) == [2, 1]
    assert ids(tracker, 500, (0, 50, 0)) == [3]


def test_cameras_are_tracked_apart():
    tracker = Tracker()
    for index in range(3):
        assert ids(tracker, index, (0, 50, 0), (0, 900, 0), source="a", live=True) == [1, 2]
        assert ids(tracker, index, (0, 900, 0), source="b", live=True) == [1]


def test_numbers_survive_the_forgetting_of_old_tracks():
    tracker = Tracker()
    for index in range(1100):
        passing = (1, 200 * (index % 9), 0)
        assert ids(tracker, 5 * index, (0, 50, 0), passing) == [1, index + 2]


def test_the_command_adds_track_ids_and_changes_nothing_else(detect):
    sources = video("v.mp4", 4), "v.mp4", picture("in/1.png"), picture("in/2.png")
    plain, tracked = (records(detect(*sources, "--format=json", *o).out) for o in ([], ["--track"]))
    for result in tracked:
        numbers = {row["class_name"]: row.pop("track_id") for row in result["detections"]}
        assert numbers == {"red": 1, "blue": 2}
    assert tracked == plain != []
    assert detect("in/1.png", "--track").out.startswith("red #1: 98% (4, 3, 60, 45)\nblue #2: ")


def test_without_the_library_the_extra_is_named(detect, monkeypatch):
    monkeypatch.setitem(sys.modules, "edgefirst.tracker", None)
    run = detect(picture("a.png"), "--track")
    assert (run.status, run.err.count("\n"), "yolotrt[track]" in run.err) == (1, 1, True)
