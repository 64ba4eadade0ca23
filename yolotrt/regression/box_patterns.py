"""Finds the one scale, shift or misreading that takes a picture's right boxes to those found."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolotrt.detections import Detections
from yolotrt.regression.causes import Cause
from yolotrt.regression.golden import Tolerance
from yolotrt.vision.accuracy import box_iou

Boxes = NDArray[np.float64]
Move = Callable[[Boxes], Boxes]

_MOST_BOXES = 60
"""The best of each side, which is enough to see a pattern and bounds the time."""
_MOST_PROPOSERS = 6


@dataclass(frozen=True, eq=False)
class _Affine:
    """Multiplies x and y by `scale`, then adds `shift`."""

    scale: NDArray[Any]
    shift: NDArray[Any]

    def __call__(self, boxes: Boxes) -> Boxes:
        moved: Boxes = boxes * np.tile(self.scale, 2) + np.tile(self.shift, 2)
        return moved


def explain_boxes(
    expected: Detections, found: Detections, tolerance: Tolerance, network: tuple[int, int]
) -> tuple[Cause | None, Boxes]:
    """The cause that explains most of the boxes found, if any, and the expected boxes under it."""
    boxes = expected.xyxy.astype(np.float64)
    if not (expected and found):
        return None, boxes
    sides = _Sides(expected, found, tolerance)
    if sides.hits(lambda boxes: boxes) > sides.half:
        return None, boxes
    size = np.array([expected.width, expected.height], np.float64)
    known = list(_known_mistakes(size, np.array(network, np.float64)))

    cause, move = max(known, key=lambda mistake: sides.hits(mistake[1]))
    if sides.hits(move) > sides.half:
        return cause, move(boxes)
    if fitted := sides.fit():
        # Programs round the letterbox in their own ways, by up to a pixel of the network input.
        moved = fitted(sides.expected)
        distance = np.abs(moved - sides.expected).max()
        slack = np.clip(1.5 * (fitted.scale * size / network).max(), distance / 10, distance / 2)
        for cause, move in known:
            if np.abs(move(sides.expected) - moved).max() <= slack:
                return cause, fitted(boxes)
        return _described(fitted, size), fitted(boxes)
    # A pipeline that also fills the network input in another way gives only similar boxes.
    cause, move = min(known, key=lambda mistake: sides.misfit(mistake[1]))
    if sides.misfit(move) < min(0.25, sides.misfit(lambda boxes: boxes) / 2):
        return cause, move(boxes)
    return None, boxes


def clipped(boxes: NDArray[Any], picture: Detections) -> NDArray[Any]:
    result: NDArray[Any] = np.clip(boxes, 0, [picture.width, picture.height] * 2)
    return result


def is_inside(found: Detections, pixels: float) -> bool:
    """Whether no box leaves the picture by more than `pixels`."""
    return bool((np.abs(clipped(found.xyxy, found) - found.xyxy) <= pixels).all())


class _Sides:
    """The distinct boxes of both sides, whatever their classes."""

    def __init__(self, expected: Detections, found: Detections, tolerance: Tolerance) -> None:
        self._rows = ours, theirs = _distinct(expected), _distinct(found)
        self.expected, self._found = ours.xyxy.astype(np.float64), theirs.xyxy.astype(np.float64)
        self.half = min(len(ours), len(theirs)) / 2
        self._may_be_clipped = is_inside(found, tolerance.pixels)
        longest = np.abs(self._found[:, 2:] - self._found[:, :2]).max(axis=1)
        self._slack = np.minimum(max(2 * tolerance.pixels, 0.01), longest / 10)
        self._score_slack = tolerance.score

    def pairs(self, move: Move) -> NDArray[np.bool_]:
        gaps = np.abs(self._moved(move)[:, None] - self._found).max(axis=2)
        return np.asarray(gaps <= self._slack)

    def hits(self, move: Move) -> int:
        pairs = self.pairs(move)
        return int(min(pairs.any(axis=0).sum(), pairs.any(axis=1).sum()))

    def misfit(self, move: Move) -> float:
        """The median of 1 - IoU with the nearest box, over the side that has fewer."""
        moved = self._moved(move).astype(np.float32)
        ious = np.nan_to_num(box_iou(moved, self._rows[1].xyxy))
        return float(1 - np.median(ious.max(axis=int(len(moved) <= len(self._found)))))

    def fit(self) -> _Affine | None:
        """A scale and shift that most boxes agree on. A single box would agree with any."""
        proposals = [(self.hits(move) - simple, move) for simple, move in self._proposals()]
        if not proposals:
            return None
        _, move = max(proposals, key=lambda proposal: proposal[0])
        ours, theirs = np.nonzero(self.pairs(move))
        whole = (self._moved(move) == move(self.expected)).all(axis=1)[ours]
        if whole.sum() > 1:
            x, y = self.expected[ours[whole]], self._found[theirs[whole]]
            lines = [np.polyfit(x[:, axis::2].ravel(), y[:, axis::2].ravel(), 1) for axis in (0, 1)]
            move = _Affine(*np.transpose(lines))
        return move if self.hits(move) > self.half else None

    def _proposals(self) -> Iterator[tuple[float, _Affine]]:
        """What takes a large box to one that may be its partner, after a penalty for freedom."""
        (ours, theirs), extents = self._rows, self.expected[:, 2:] - self.expected[:, :2]
        inside = (clipped(self.expected, ours) == self.expected).all(axis=1)
        for row in np.lexsort((-extents.min(axis=1), ~inside))[:_MOST_PROPOSERS].tolist():
            alike = np.abs(theirs.confidence - ours.confidence[row]) <= self._score_slack
            alike |= np.isnan(theirs.confidence) & (theirs.class_id == ours.class_id[row])
            box = self.expected[row]
            for partner in self._found[alike] if extents[row].min() > 0 else ():
                scale = (partner[2:] - partner[:2]) / extents[row]
                if scale.min() > 0:
                    yield 0.0, _Affine(np.ones(2), partner[:2] - box[:2])
                    yield 0.25, _Affine(scale, np.zeros(2))
                    if self.half > 0.5:
                        yield 0.5, _Affine(scale, partner[:2] - box[:2] * scale)

    def _moved(self, move: Move) -> Boxes:
        moved = move(self.expected)
        return clipped(moved, self._rows[0]) if self._may_be_clipped else moved


def _distinct(side: Detections) -> Detections:
    return side[np.sort(np.unique(side.xyxy, axis=0, return_index=True)[1])[:_MOST_BOXES]]


def _described(move: _Affine, size: NDArray[Any]) -> Cause:
    """Scales and shifts too small to see are left out."""
    scaled = np.abs((move.scale - 1) * size).max() > 0.1 * max(np.abs(move.shift).max(), 1)
    shifted = not scaled or np.abs(move.shift).max() > 0.1 * np.abs((move.scale - 1) * size).max()
    scale = "scaled by {:.4g} across and {:.4g} down".format(*move.scale)
    shift = "shifted by {:.1f} px across and {:.1f} px down".format(*move.shift.round(1) + 0)
    text = " and ".join([scale] * bool(scaled) + [shift] * bool(shifted))
    return Cause("scaled" if scaled else "shifted", f"the boxes are {text}")


def _known_mistakes(size: NDArray[Any], network: NDArray[Any]) -> Iterator[tuple[Cause, Move]]:
    """The usual ways to map boxes back to the picture wrongly, and to misread their numbers."""
    none = np.zeros(2)
    zoom = (network / size).min()
    share = np.floor(size * zoom + 1e-6) / network
    padding = (1 - share) / 2 * size
    for name, text, scale, shift in (
        ("fractions", "scaled to fractions of the picture, not to its pixels", 1 / size, none),
        ("network-pixels", "scaled to the network input, not to the picture", network / size, none),
        (
            "letterbox",
            "scaled and shifted to the network input: the letterbox was not undone",
            share * network / size,
            padding * network / size,
        ),
        ("letterbox", "scaled and shifted as by a letterbox that was not undone", share, padding),
        (
            "letterbox",
            "scaled and shifted as by undoing a letterbox that the input did not have",
            1 / share,
            -padding / share,
        ),
        (
            "letterbox",
            "shifted as by a letterbox whose padding was not taken off",
            np.ones(2),
            padding / share,
        ),
        (
            "letterbox",
            "shifted as by taking off a centred letterbox's padding that the input did not have",
            np.ones(2),
            -padding / share,
        ),
        ("letterbox", "scaled as by a letterbox in the corner that was not undone", share, none),
        ("letterbox", "scaled as by undoing a letterbox in the corner", 1 / share, none),
        ("sides-swapped", "scaled with the width and height swapped", size[::-1] / size, none),
    ):
        if share.min() > 0:
            yield Cause(name, f"the boxes are {text}"), _Affine(scale, shift)
    # On each axis, a matrix takes the right two corners to the two numbers read as corners.
    for text, matrix in (
        ("a corner and a size where two corners belong", [[1, -1], [0, 1]]),
        ("a centre and a size where two corners belong", [[0.5, -1], [0.5, 1]]),
        ("two corners where a corner and a size belong", [[1, 1], [0, 1]]),
        ("a centre where a corner belongs", [[0.5, -0.5], [0.5, 1.5]]),
        ("a corner where a centre belongs", [[1.5, 0.5], [-0.5, 0.5]]),
    ):
        yield Cause("layout", f"the boxes hold {text}"), np.kron(matrix, np.eye(2)).__rmatmul__
    yield Cause("layout", "the boxes hold y before x"), lambda boxes: boxes[:, [1, 0, 3, 2]]
