import numpy as np
import pytest

from yolotrt.regression.golden import Tolerance, detections_from
from yolotrt.regression.matching import Selection, match

BOX = (100, 100, 200, 200)
FAR = (300, 300, 350, 350)


def shifted(pixels, box=BOX):
    return (box[0] + pixels, box[1], box[2] + pixels, box[3])


# Two 100 px squares that are s apart have an IoU of (100 - s) / (100 + s): 0.45 at 37.931.
UNDER, OVER, CLEARLY_OVER = shifted(37.95), shifted(37.91), shifted(30)


def rows(*listed):
    return detections_from(listed, ("cat", "dog"), 400, 400)


def kinds(expected, found, candidates=None, beta=None):
    getter = None if candidates is None else lambda: rows(*candidates)
    result = match(rows(*expected), rows(*found), Tolerance(), Selection(0.5, 0.45, beta), getter)
    return result.matched, sorted(difference.kind for difference in result.differences)


@pytest.mark.parametrize(
    ("expected", "found", "outcome"),
    [
        ([], [], (0, [])),
        ([(0, 0.9, BOX)], [(0, 0.90009, shifted(0.04))], (1, [])),
        ([(0, 0.9, BOX)], [(0, 0.90011, BOX)], (0, ["drifted"])),
        ([(0, 0.9, BOX)], [(0, 0.9, shifted(0.06))], (0, ["drifted"])),
        ([(0, 0.9, BOX)], [(1, 0.9, BOX)], (0, ["extra", "missing"])),
        ([(0, 0.9, BOX)], [(0, 0.9, FAR)], (0, ["extra", "missing"])),
        ([(0, 0.9, BOX)], [(0, 0.9, BOX)] * 2, (1, ["extra"])),
        ([(0, 0.9, BOX)] * 2, [(0, 0.9, BOX)], (1, ["missing"])),
        ([(0, 0.9, BOX)], [(0, np.nan, BOX)], (0, ["drifted"])),
        ([(0, 0.9, BOX)], [(0, 0.9, (np.nan,) * 4)], (0, ["extra", "missing"])),
        ([(0, 0.9, BOX), (0, 0.89999, FAR)], [(0, 0.9, FAR), (0, 0.89999, BOX)], (2, [])),
        ([(0, 0.50005, BOX)], [], (0, ["borderline"])),
        ([], [(0, 0.50005, BOX)], (0, ["borderline"])),
        ([(0, 0.5002, BOX)], [], (0, ["missing"])),
        ([(0, 0.50005, BOX)], [(0, 0.50005, shifted(1))], (0, ["drifted"])),
        ([(0, 0.9, BOX), (0, 0.8, UNDER)], [(0, 0.9, BOX)], (1, ["borderline"])),
        ([(0, 0.9, BOX)], [(0, 0.9, BOX), (0, 0.8, UNDER)], (1, ["borderline"])),
        ([(0, 0.9, BOX)], [(0, 0.9, BOX), (0, 0.8, CLEARLY_OVER)], (1, ["extra"])),
        ([(0, 0.9, BOX), (0, 0.8, shifted(40))], [(0, 0.9, BOX)], (1, ["missing"])),
        ([(0, 0.9, BOX), (1, 0.8, UNDER)], [(0, 0.9, BOX)], (1, ["missing"])),
    ],
)
def test_pairs_and_verdicts(expected, found, outcome):
    assert kinds(expected, found) == outcome


def test_an_absent_row_is_excused_only_if_the_network_gave_it():
    expected = [(0, 0.50005, BOX)]
    assert kinds(expected, [], candidates=[(0, 0.49999, BOX)]) == (0, ["borderline"])
    assert kinds(expected, [], candidates=[]) == (0, ["missing"])
    moved = [(0, 0.50005, shifted(1))]
    assert kinds(expected, moved, candidates=moved) == (0, ["drifted"])


def test_a_tie_is_told_from_a_moved_box():
    first, second = (0, 0.9, BOX), (0, 0.90001, shifted(10))
    assert kinds([first], [second], candidates=[first, second]) == (0, ["borderline"] * 2)
    assert kinds([first], [second], candidates=[second]) == (0, ["drifted"])


def test_a_straddler_excuses_what_it_suppresses():
    best, third = (0, 0.9, BOX), (0, 0.7, shifted(60))
    candidates = [best, (0, 0.8, OVER), third]
    assert kinds([best, (0, 0.8, UNDER)], [best, third], candidates) == (1, ["borderline"] * 2)


def test_straddling_is_judged_by_the_cfgs_nms_kind():
    expected = [(0, 0.9, BOX), (0, 0.8, UNDER)]
    assert kinds(expected, expected[:1], beta=0.6) == (1, ["missing"])


def test_the_report_gives_both_values():
    result = match(
        rows((1, 0.9, BOX)), rows((1, 0.8, shifted(2))), Tolerance(), Selection(0.5, 0.45)
    )
    assert not result.passed
    assert str(result.differences[0]) == (
        "drifted: dog 0.9000 at (100.0, 100.0, 200.0, 200.0) became 0.8000 at"
        " (102.0, 100.0, 202.0, 200.0), off by 0.1 and 2.00 px"
    )
