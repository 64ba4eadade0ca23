"""Follows objects from frame to frame, with ByteTrack from the `track` extra."""

from __future__ import annotations

import os
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from yolotrt.detections import Detections
from yolotrt.errors import require
from yolotrt.media import Frame

_LIFESPAN = 1.0
"""Seconds for which an object may go undetected and keep its number."""
_LEAST_IOU = 0.1
_STILLS_FPS = 25.0
_MOST_REMEMBERED = 1024
_GRID_COLUMNS, _GRID_PITCH = 32, 4


class Tracker:
    """Gives each detection a `track_id`, which counts from 1 in each source.

    An object keeps its class. Pictures that follow each other in one folder count as one video.

    Example:
        tracker = Tracker()
        for frame, found in detector.scan("street.mp4"):
            print(tracker.update(frame, found).track_id)
    """

    def __init__(self) -> None:
        self._byte_track = require("edgefirst.tracker", "'yolotrt[track]'").ByteTrack
        self._sources: dict[str, _Tracks] = {}

    def update(self, frame: Frame, found: Detections) -> Detections:
        """The detections with their `track_id` column.

        Args:
            frame: Gives the source and the time. Each source's frames must come in order.
            found: The frame's detections, which are left as they are.
        """
        still = frame.fps is None
        source = os.path.dirname(frame.source) if still else frame.source
        tracks = self._sources.get(source)
        if tracks is None or (not still and frame.index <= tracks.index):
            if not frame.live:  # recorded sources come one after the other
                self._sources.clear()
            tracks = self._sources[source] = _Tracks(self._byte_track, frame.fps or _STILLS_FPS)
        index = tracks.index + 1 if still else frame.index
        return replace(found, track_id=np.array(tracks.update(found, index, frame.time), np.int64))


class _Tracks:
    """The objects of one source."""

    def __init__(self, byte_track: Any, fps: float) -> None:
        self._fps, self._lifespan = fps, max(_LIFESPAN, 3 / fps)
        # Every detection has passed the user's threshold already, so any may start a track.
        self._tracker = byte_track(
            high_conf=0.0, iou=_LEAST_IOU, update=1.0, lifespan_ns=_nanoseconds(self._lifespan)
        )
        self._numbers: dict[str, int] = {}
        self._next_number = count(1)
        self.index, self._time = -1, 0.0

    def update(self, found: Detections, index: int, time: float | None) -> list[int]:
        time = max(self._time, index / self._fps if time is None else time)
        if time - self._time > self._lifespan:
            self._match(found[:0], time)  # the tracker drops old tracks only after matching
        self.index, self._time = index, time
        numbers = [self._number(track) for track in self._match(found, time)]
        if len(self._numbers) > _MOST_REMEMBERED:
            active = [track.info.uuid for track in self._tracker.get_active_tracks()]
            self._numbers = {uuid: self._numbers[uuid] for uuid in active if uuid in self._numbers}
        return numbers

    def _match(self, found: Detections, time: float) -> Any:
        # The tracker ignores classes, so each class's boxes are moved to a place of their own.
        rows, columns = np.divmod(found.class_id, _GRID_COLUMNS)
        boxes = (found.xyxy / max(found.width, found.height)).clip(-1, 2)
        boxes += _GRID_PITCH * np.array([columns, rows, columns, rows], np.float32).T
        return self._tracker.update(
            boxes, found.confidence, found.class_id.astype(np.uintp), _nanoseconds(time)
        )

    def _number(self, track: Any) -> int:
        if track is None:
            return next(self._next_number)
        if (uuid := track.uuid) not in self._numbers:
            self._numbers[uuid] = next(self._next_number)
        return self._numbers[uuid]


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)
