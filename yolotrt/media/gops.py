"""Finds the packets of H.264 or H.265 at which a new decoder gives what the old one would have."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import av

_START_CODE = re.compile(b"\0\0\1")


class _Syntax(NamedTuple):
    """A codec's kinds of NAL unit, which are `mask` of a unit's first byte after `shift`."""

    shift: int
    mask: int
    slices: range
    idr: tuple[int, ...]
    parameter_sets: tuple[int, ...]
    length_size_at: int
    """The byte of an MP4's headers that tells how long the length before each unit is."""


_SYNTAXES = {
    "h264": _Syntax(0, 31, range(1, 6), (5,), (7, 8), 4),
    "hevc": _Syntax(1, 63, range(32), (19, 20), (32, 33, 34), 21),
}


class ClosedGops:
    """Is shown each packet of a stream in turn.

    An IDR frame refers to no earlier frame, but it may need parameter sets from an earlier packet.
    So it counts only while every keyframe has brought the same ones, and no other packet any.
    """

    def __init__(self, codec: str, headers: bytes | None) -> None:
        self._syntax, self._length_size = _SYNTAXES.get(codec), 0
        self._parameter_sets: list[bytes] | None = None
        if self._syntax and headers and headers[0] == 1:  # else units come after start codes
            self._length_size = 1 + (sum(headers[self._syntax.length_size_at :][:1]) & 3)

    @property
    def are_known(self) -> bool:
        return self._syntax is not None

    def begins_one(self, packet: av.Packet[Any]) -> bool:
        if not (syntax := self._syntax):
            return False
        kind, found, is_keyframe = None, [], packet.is_keyframe
        data, size = memoryview(packet), self._length_size
        for unit in filter(None, _after_lengths(data, size) if size else _after_start_codes(data)):
            kind = unit[0] >> syntax.shift & syntax.mask
            if kind in syntax.slices:
                break
            if kind in syntax.parameter_sets:
                found.append(bytes(unit).rstrip(b"\0"))
        if is_keyframe and self._parameter_sets is None:
            self._parameter_sets = found
        usual = self._parameter_sets if is_keyframe else []
        if found != usual or packet.has_sidedata("new_extradata"):
            self._syntax = None
            return False
        return is_keyframe and kind in syntax.idr


def _after_lengths(data: memoryview, size: int) -> Iterator[memoryview]:
    while length := int.from_bytes(data[:size], "big"):
        yield data[size : size + length]
        data = data[size + length :]


def _after_start_codes(data: memoryview) -> Iterator[memoryview]:
    starts = [code.end() for code in _START_CODE.finditer(data)]
    return (data[start : end - 3] for start, end in pairwise([*starts, len(data) + 3]))
