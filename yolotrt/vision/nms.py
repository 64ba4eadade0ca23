"""Darknet's greedy NMS, over all classes and pictures at once."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indexes = NDArray[np.intp]

_FEW = 128
"""Up to this many boxes, comparing all with all takes fewer NumPy calls than searching."""
_LATER = np.triu(np.ones((_FEW, _FEW), bool), 1)
_PAIRS = 1 << 14
"""About how many pairs are compared at a time. It bounds memory, and lets the best boxes remove
most of the others before those are compared with each other."""


def overlap(a: Floats, b: Floats, beta: float | None) -> Floats:
    """IoU, less (centre distance² / enclosing diagonal²) ** `beta` if that is given.

    Boxes are columns of left, top, right, bottom and area, in fractions of the picture.
    """
    sides = np.minimum(a[2:4], b[2:4])
    sides -= np.maximum(a[:2], b[:2])
    np.maximum(sides, 0, out=sides)
    shared = sides[0] * sides[1]
    measure: Floats = shared / (a[4] + b[4] - shared)
    if beta is not None:
        distance = np.square(a[:2] + a[2:4] - b[:2] - b[2:4]).sum(0) / 4
        diagonal = np.square(np.maximum(a[2:4], b[2:4]) - np.minimum(a[:2], b[:2])).sum(0)
        measure -= (distance / diagonal) ** beta
    return measure


def suppress(boxes: Floats, groups: Indexes, limit: float, beta: float | None) -> NDArray[np.bool_]:
    """Which boxes survive. Each survivor removes the later ones of its group that it overlaps
    by more than `limit`.

    `boxes` are best first, in the form that `overlap` takes.
    """
    count = len(groups)
    alive = np.ones(count, bool)
    if count < 2 or limit >= 1:
        return alive
    if count <= _FEW:
        better, worse = ((groups[:, None] == groups) & _LATER[:count, :count]).nonzero()
        _contest(boxes, better, worse, alive, limit, beta)
        return alive

    order, firsts, lengths = _neighbours(boxes, groups, limit)
    done = 0
    while done < count:
        end = min(done + _PAIRS // 4, count)
        block = alive[done:end].nonzero()[0] + done
        totals = lengths[block].cumsum()
        taken = int(totals.searchsorted(_PAIRS)) + 1
        done = int(block[taken]) if taken < len(block) else end
        block, totals = block[:taken], totals[:taken]
        repeats = lengths[block]
        better = block.repeat(repeats)
        worse = order[np.arange(len(better)) + (firsts[block] + repeats - totals).repeat(repeats)]
        open_pairs = ((worse > better) & alive[worse]).nonzero()[0]
        _contest(boxes, better[open_pairs], worse[open_pairs], alive, limit, beta)
    return alive


def _neighbours(boxes: Floats, groups: Indexes, limit: float) -> tuple[Indexes, Indexes, Indexes]:
    """The boxes sorted by group and centre, and for each the stretch that it can overlap."""
    left, right = boxes[0].astype(np.float64), boxes[2].astype(np.float64)
    centres = (left + right) / 2
    # An IoU above the limit needs centres within this many widths. The 1e-5 covers rounding.
    reach = (right - left + 1e-5) * ((1 - limit) * max(1, 0.5 / max(limit, 1e-12)) + 1e-5)
    keys, lows, highs = np.clip([centres, centres - reach, centres + reach], -1, 2) + 4.0 * groups
    order = keys.argsort()
    keys = keys[order]
    firsts, lasts = np.empty((2, len(order)), np.intp)
    firsts[order] = keys.searchsorted(lows[order])  # nearly sorted queries are much quicker
    lasts[order] = keys.searchsorted(highs[order], "right")
    return order, firsts, lasts - firsts


def _contest(
    boxes: Floats,
    better: Indexes,
    worse: Indexes,
    alive: NDArray[np.bool_],
    limit: float,
    beta: float | None,
) -> None:
    """Settle pairs of living boxes, as if one at a time from the best box down."""
    pending = (overlap(boxes.take(better, 1), boxes.take(worse, 1), beta) > limit).nonzero()[0]
    while len(pending):
        better, worse = better[pending], worse[pending]
        safe = alive.copy()
        safe[worse] = False
        alive[worse[safe[better]]] = False
        pending = (alive[better] & alive[worse]).nonzero()[0]
