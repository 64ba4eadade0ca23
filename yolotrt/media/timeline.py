"""Numbers and times the frames of a recorded video, and counts the ones that are lost.

A gap in the timestamps proves nothing, as the frame rate may vary. It stands for lost frames only
if FFmpeg has complained nearby.
"""

from __future__ import annotations

import heapq
import math

import av

from yolotrt.text import counted

_NEARBY = 64
"""Frames by which a complaint can come before its gap, since decoders reorder and work ahead."""
_REORDERED = 16
"""The most frames by which a decoder reorders."""
_PLACEHOLDER_BYTES = 16
"""A packet this small can mean "repeat the last frame", and then gives none."""


class Timeline:
    """Is shown each packet before it is decoded, and each frame after.

    With `every_packet`, the container gives a packet for every frame, however damaged it is.
    """

    def __init__(self, time_base: float, fps: float, *, every_packet: bool) -> None:
        self._time_base, self._step, self._every_packet = time_base, 1 / fps, every_packet
        self.index, self.time = -1, -self._step
        """Those of the latest frame."""
        self._origin: float | None = None
        """The timestamp, in seconds, at which `time` is 0."""
        self._awaited: list[int] = []
        """A heap of the timestamps of the packets whose frames are yet to come."""
        self._suspect_until: float = -1
        self._misordered = False
        """Whether the presentation times are out of order, so that the decoding times are used."""
        self._gap_start, self._late = math.inf, 0
        """The time before the latest loss, and the frames of that gap that came after it."""
        self._lost = 0
        self._first_lost: int | None = None
        self._first_damaged: int | None = None

    @property
    def is_suspect(self) -> bool:
        return self.index < self._suspect_until

    def suspect(self, *, anywhere: bool = False) -> None:
        """Take the gaps among the next frames, or `anywhere` ahead, for lost frames."""
        until = math.inf if anywhere else self.index + _NEARBY
        self._suspect_until = max(self._suspect_until, until)

    def damage(self) -> None:
        """Note that the video is certainly damaged about here."""
        self.suspect()
        if self._first_damaged is None:
            self._first_damaged = max(self.index, 0)

    def expect(self, packet: av.Packet[av.VideoStream]) -> None:
        # An edit list marks the packets whose frames it leaves out.
        if packet.pts is not None and packet.size > _PLACEHOLDER_BYTES and not packet.is_discard:
            heapq.heappush(self._awaited, packet.pts)

    def advance(self, frame: av.VideoFrame) -> bool:
        """Move `index` and `time` on to this frame. False if it has been counted as lost."""
        time, ticks = self.time + self._step, frame.dts if self._misordered else frame.pts
        if ticks is not None:
            awaited, undecoded = self._awaited, []
            while awaited and awaited[0] <= ticks:
                if (earlier := heapq.heappop(awaited)) < ticks:
                    undecoded.append(earlier * self._time_base)
            stamp = ticks * self._time_base
            if self._origin is None:
                damaged_start = undecoded and self._first_damaged is not None
                self._origin = undecoded[0] if damaged_start else stamp
            elif stamp - self._origin <= self.time:
                if (
                    self.is_suspect
                    and stamp - self._origin > self._gap_start
                    and self._late < _REORDERED
                ):
                    self._late += 1  # damage can make a decoder give frames out of order
                    return False
                near = self.time - (stamp - self._origin) < _REORDERED * self._step
                self._misordered |= near and frame.dts is not None and not self.is_suspect
                self._origin = stamp - time  # each of several joined recordings starts anew
            time = stamp - self._origin
            if self.index < self._suspect_until or frame.is_corrupt:
                self._count_lost([one - self._origin for one in undecoded], time)
        self.index, self.time = self.index + 1, time
        if frame.is_corrupt:
            self.damage()
        return True

    def finish(self) -> str | None:
        """What is wrong with the frames, if anything."""
        if (origin := self._origin) is not None and not self._misordered:
            self._count_lost([pts * self._time_base - origin for pts in self._awaited], None)
        if self._lost:
            return (
                f"is damaged, and lacks about {counted(self._lost, 'frame')},"
                f" from frame {self._first_lost}"
            )
        if self._first_damaged is not None:
            return f"is damaged near frame {self._first_damaged}"
        return None

    def _count_lost(self, undecoded: list[float], next_time: float | None) -> None:
        """Second fields and hidden frames give no frame either, but lie close to one that shows."""
        after = self.time + 0.75 * self._step
        before = math.inf if next_time is None else next_time - 0.5 * self._step
        count = sum(after < time < before for time in undecoded)
        if next_time is not None and not self._every_packet:
            count = max(count, round((next_time - self.time) / self._step) - 1)
        if count:
            self._first_lost = self._first_lost if self._lost else self.index + 1
            self._lost += count
            self.index += count
            self._gap_start, self._late = self.time, 0
