"""Numbers and times the frames of a recorded video, and counts the ones that are lost.

A gap in the timestamps proves nothing, as the frame rate may vary. It stands for lost frames only
if FFmpeg complains nearby.
"""

from __future__ import annotations

import heapq
import math

import av

from yolotrt.text import counted

_NEARBY = 64
"""Frames by which a complaint can come before its gap, since decoders work ahead."""
_REORDERED = 16
"""The most frames by which a decoder reorders, and so by which a complaint can come late."""
_PLACEHOLDER_BYTES = 16
"""A packet this small can mean "repeat the last frame", and then gives none."""


class Timeline:
    """Is shown each packet before it is decoded, and each frame after."""

    def __init__(self, format_: str, time_base: float, fps: float) -> None:
        self._time_base, self._step = time_base, 1 / fps
        self._has_every_packet = format_ == "mov"
        """An MP4's index gives a packet for each frame, however damaged, so nothing is guessed."""
        self._by_dts = format_ == "avi"
        """Whether the presentation times are missing or out of order."""
        self.index, self.time = -1, -self._step
        """Those of the latest frame."""
        self._origin: float | None = None
        """The timestamp, in seconds, at which `time` is 0."""
        self._awaited: list[int] = []
        """A heap of the timestamps of the packets whose frames are yet to come."""
        self._latest_pts: int | None = None
        self._interlaced = False
        """If so, the last packet can be a second field, which gives no frame of its own."""
        self._suspect_until: float = -1
        self._gap = self._gap_at = 0
        """The frames that would fill the latest gaps, and the frame before the first of those."""
        self._lost = self._first_lost = self._stragglers = 0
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
        """Move `index` and `time` on to this frame. False if it comes too late to have a place."""
        if frame.is_corrupt:
            self.damage()
        pts, time = frame.pts, self.time + self._step
        if pts is not None and (self._latest_pts is None or pts > self._latest_pts):
            self._latest_pts, self._interlaced = pts, frame.interlaced_frame
        ticks = frame.dts if self._by_dts else pts
        if ticks is not None:
            stamp, undecoded = ticks * self._time_base, self._undecoded(ticks)
            if self._origin is None:
                damaged_start = undecoded and self._first_damaged is not None
                self._origin = undecoded[0] if damaged_start else stamp
            elif (behind := self.time - (stamp - self._origin)) >= 0:
                if self.is_suspect and self._gap + self._lost and self._stragglers < _REORDERED:
                    self._stragglers += 1  # it has been counted as lost
                    return False
                self._by_dts |= behind < _REORDERED * self._step and frame.dts is not None
                self._origin = stamp - time  # each of several joined recordings starts anew
            time = stamp - self._origin
            if undecoded or time - self.time > 1.5 * self._step:
                self._note_gap([one - self._origin for one in undecoded], time)
        if self._gap:
            self._settle_gap()
        self.index, self.time, self._stragglers = self.index + 1, time, 0
        return True

    def finish(self) -> str | None:
        """What is wrong with the frames, if anything."""
        # PyAV raises nothing if a packet fails as the decoder is emptied, and drops the rest.
        if self._latest_pts is not None:
            after = (
                self._latest_pts
                + (1.5 if self._interlaced else 0.75) * self._step / self._time_base
            )
            self._lose(sum(pts > after for pts in self._awaited), self.index)
        if self._lost:
            lost = counted(self._lost, "frame")
            return f"is damaged, and lacks about {lost}, from frame {self._first_lost}"
        if self._first_damaged is not None:
            return f"is damaged near frame {self._first_damaged}"
        return None

    def _undecoded(self, ticks: int) -> list[float]:
        """The timestamps, in seconds, of the packets before this one that gave no frame."""
        awaited, undecoded = self._awaited, []
        while awaited and awaited[0] <= ticks:
            if (earlier := heapq.heappop(awaited)) < ticks:
                undecoded.append(earlier * self._time_base)
        return undecoded

    def _note_gap(self, undecoded: list[float], end: float) -> None:
        if self._has_every_packet:
            count = sum(time > self.time for time in undecoded)
        else:
            count = max(round((end - self.time) / self._step) - 1, 0)
        if not self._gap:
            self._gap_at = self.index
        self._gap += count

    def _settle_gap(self) -> None:
        if self.is_suspect:
            self._lose(self._gap, self._gap_at)
            self._gap = 0
        elif self.index > self._gap_at + _REORDERED:
            self._gap = 0

    def _lose(self, count: int, after: int) -> None:
        if not self._lost:
            self._first_lost = after + 1
        self._lost += count
        self.index += count
