"""Keeps a live stream current when its packets come faster than they are decoded."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import av

_LATE = 0.5
"""Seconds by which packets may lag behind their timestamps."""
_PATIENCE = 1.0
"""Seconds for which they may lag by more, since a decoder soon makes up for a short hold-up."""
_LONGEST_GOP = 300
"""Packets without a keyframe after which the stream is taken to mark none."""


def current_packets(
    packets: Iterable[av.Packet[Any]], timed: bool, clock: Callable[[], float] = time.monotonic
) -> Iterator[tuple[av.Packet[Any], int]]:
    """The packets to decode, each with the number that were passed over since the last.

    They begin at a keyframe. If they are `timed` and lag, they go on at a later keyframe.
    """
    began, skipping, skipped, waited = False, True, 0, 0.0
    least = math.inf
    """The smallest difference between the clock and the timestamps, which stands for no lag."""
    on_time_at = asked_at = clock()
    for packet in packets:
        now = clock()
        waited += now - asked_at
        stamp = packet.dts if timed else None
        delay = least if stamp is None else now - stamp * float(packet.time_base)
        # Packets that must be waited for are not piling up, whatever their timestamps say.
        if delay < least or waited > _PATIENCE / 2:
            least = delay
        if delay <= least + _LATE:
            on_time_at, waited = now, 0.0
        elif now > on_time_at + _PATIENCE:
            skipping = True
        if skipping:
            skipped += not packet.is_keyframe or on_time_at < now
            skipping = not (on_time_at == now and (packet.is_keyframe or skipped > _LONGEST_GOP))
        if not skipping:
            yield packet, skipped if began else 0
            began, skipped = True, 0
        asked_at = clock()
