"""Darknet's AP50, on cases small enough to work out. test_darknet_map.py has the real figures."""

import numpy as np
import pytest

from yolotrt import Detections, YoloTrtError
from yolotrt.vision.accuracy import ap50, box_iou, match_labels

A, B, ELSEWHERE = (0, 0, 10, 10), (20, 0, 30, 10), (50, 50, 60, 60)


def picture(*rows):
    """From rows of box, score and class."""
    return Detections(
        np.array([row[0] for row in rows], np.float32).reshape(-1, 4),
        np.array([row[1] for row in rows], np.float32),
        np.array([row[2] for row in rows], np.int64),
        ("cat", "dog", "bird", "fox"),
        100,
        100,
    )


def ranked(*boxes):
    return picture(*((box, 1 - rank / 10, 0) for rank, box in enumerate(boxes)))


@pytest.mark.parametrize(
    ("found", "labels", "expected"),
    [
        ([A, B], [A, B], 1),
        ([], [A], 0),
        ([A], [A, B], 1 / 2),
        ([A, ELSEWHERE], [A], 1),
        ([ELSEWHERE, A], [A], 1 / 2),
        ([A, A, B], [A, B], (1 + 2 / 3) / 2),
        ([ELSEWHERE, A, B], [A, B], 2 / 3),
        ([(0, 0, 10, 5)], [A], 0),
        ([(0, 0, 10, 5.01)], [A], 1),
        ([A, A], [A, (0, 0, 10, 9)], 1 / 2),
    ],
    ids=[
        "all",
        "none",
        "half",
        "late miss",
        "early miss",
        "duplicate",
        "envelope",
        "IoU of exactly 0.5",
        "IoU above 0.5",
        "no second choice",
    ],
)
def test_one_class(found, labels, expected):
    assert ap50([ranked(*found)], [ranked(*labels)]).mean == pytest.approx(expected)


def test_scores_are_ranked_across_pictures_and_labels_stay_in_their_own():
    found = [picture((A, 0.2, 0), (B, 0.9, 0)), picture((B, 0.5, 0))]
    assert ap50(found, [ranked(A), ranked(B)]).mean == pytest.approx(2 / 3)


def test_the_two_means_differ_in_the_classes_without_labels():
    score = ap50([picture((A, 0.9, 1), (B, 0.8, 2))], [picture((A, 1, 1), (B, 1, 3))])
    np.testing.assert_array_equal(score.per_class, [np.nan, 1, np.nan, 0])
    assert (score.mean, score.darknet) == (1 / 2, 1 / 4)


def test_counts_and_the_best_threshold():
    found = picture((A, 0.9, 0), (ELSEWHERE, 0.6, 0), (B, 0.41, 0), (A, 0.4, 0), (A, 0.3, 1))
    matches = match_labels([found], [picture((A, 1, 0), (B, 1, 0), (B, 1, 1))])
    counts = matches.counts(0.5)
    assert (counts.tp, counts.fp, counts.fn, counts.precision, counts.f1) == (1, 1, 2, 0.5, 0.4)
    best = matches.best_counts()
    assert (best.tp, best.fp, best.fn) == (2, 1, 1)
    assert best.thresh in (0.4, 0.405)
    assert matches.of_class(0).best_counts().f1 == 0.8
    assert matches.of_class(1).best_counts() is None


def test_no_threshold_parts_equal_scores():
    best = match_labels([picture((A, 0.5, 0), (ELSEWHERE, 0.5, 0))], [ranked(A)]).best_counts()
    assert (best.thresh, best.tp, best.fp) == (0.25, 1, 1)


def test_no_labels_is_an_error_and_not_a_score():
    with pytest.raises(YoloTrtError, match="no labelled object"):
        ap50([ranked(A)], [ranked()])


def test_boxes_without_area_overlap_nothing():
    boxes = np.array([A, (5, 5, 5, 5), (5, 0, 15, 10)], np.float32)
    np.testing.assert_allclose(box_iou(boxes[:2], boxes), [[1, 0, 1 / 3], [0, 0, 0]])
