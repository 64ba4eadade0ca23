"""Watches a recorded video's container for signs of lost data, at which PyAV raises nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av
import av.logging

from yolotrt.media.demuxer import STATE_THEIR_DURATION, UNKNOWN_COUNT, Demuxer, Heard, Message
from yolotrt.media.timeline import Timeline

TAIL_BYTES = 512

_CERTAIN = ("Failed to open segment", "Failed to open fragment", "Stream ends prematurely")
_SUSPECT_WARNING = "edit unit sync lost"
_HARMLESS_ERROR = "Found unknown-length element"
"""Matroska's, where two recordings are joined."""
_NO_ZERO_RUNS, _ZERO_RUN = ("h264", "hevc", "mjpeg", "jpeg_pipe", "gif"), 2048
"""These formats take a hole for part of a frame, and their decoders may not notice."""
_DURATION_SLACK = 0.25
_TRANSPORT_PACKET_BYTES = (188, 192, 204)


class Ending(NamedTuple):
    """A video's size in bytes, and its last `TAIL_BYTES`, as far as they are known."""

    size: int = 0
    tail: bytes = b""


class Integrity:
    """Passes the video packets on, and tells the timeline of each sign of damage."""

    def __init__(self, demuxer: Demuxer, timeline: Timeline) -> None:
        self._demuxer, self._timeline, self._format = demuxer, timeline, demuxer.format
        has_headers = bool(demuxer.stream.codec_context.extradata)
        self.began = has_headers and self._format in ("mov", "matroska", "flv")
        """Whether a packet that fails is damaged. Before the first keyframe it may lack headers."""
        self._timed = self._format in STATE_THEIR_DURATION and demuxer.duration > 0
        self._count, self._complained_at = 0, -1
        """The video packets so far, and their number at FFmpeg's latest complaint."""
        self._last: av.Packet[av.VideoStream] | None = None
        self._end = 0.0
        """The time at which the latest packet of any stream ends."""
        self._since_break: int | None = None
        """The packets since one that FFmpeg marked as corrupt, until that is explained."""
        self._avi = _AviTimestamps(demuxer.stream, timeline) if self._format == "avi" else None

    def packets(self, heard: Iterable[Heard]) -> Iterator[av.Packet[av.VideoStream] | None]:
        """They end with None, which empties a decoder."""
        demuxer, timeline = self._demuxer, self._timeline
        stream, timed = demuxer.stream, self._timed
        # FFmpeg reads ahead as it opens a video.
        self._read_log(demuxer.take_messages(), anywhere=True)
        for packet, messages in heard:
            if messages:
                self._read_log(messages)
            if packet is None:
                break
            if timed and packet.pts is not None:
                end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                self._end = max(self._end, end)
            if packet.stream is not stream:
                continue
            self._count, self._last = self._count + 1, packet
            self.began = self.began or packet.is_keyframe
            if packet.is_corrupt or self._since_break is not None:
                self._check_continuity(packet)
            if self._avi:
                self._avi.stamp(packet)
            elif self._format in _NO_ZERO_RUNS and bytes(_ZERO_RUN) in bytes(packet).rstrip(b"\0"):
                timeline.damage()
            timeline.expect(packet)
            yield packet
        yield None

    def verdict(self, ending: Ending) -> str | None:
        """What is wrong with the video, if anything, once all its frames have come."""
        timeline, stated = self._timeline, self._demuxer.stated_frames
        last, damage = timeline.index, timeline.finish()
        # No gap can show what a complaint near the end was about.
        if self._is_cut_short(ending) or (not damage and timeline.is_suspect and not self._timed):
            total = f" of about {stated}" if stated > last + 1 else ""
            return f"is cut short or damaged, and ends at frame {last}{total}"
        return damage

    def _is_cut_short(self, ending: Ending) -> bool:
        demuxer = self._demuxer
        if demuxer.failure or self._since_break is not None:
            return True
        if self._format == "mov":
            return self._count < len(demuxer.stream.index_entries)
        if self._avi:
            return self._avi.is_cut_short()
        if self._timed:
            return self._end < demuxer.duration - _DURATION_SLACK
        if self._last is None or self._complained_at == self._count:
            return True
        return _ends_badly(self._format, ending, self._last)

    def _read_log(self, messages: list[Message], *, anywhere: bool = False) -> None:
        demuxer = self._demuxer
        for level, component, text in messages:
            if text.startswith(_CERTAIN):
                self._timeline.damage()
            elif component != demuxer.container.format.name or self._format in ("mov", "avi"):
                continue  # these two have an index, and their errors are mostly about metadata
            elif component == demuxer.stream.codec_context.name or text.startswith(_HARMLESS_ERROR):
                continue  # a raw stream's demuxer shares its name with the decoder
            if level <= av.logging.ERROR or text.startswith((_SUSPECT_WARNING, *_CERTAIN)):
                self._timeline.suspect(anywhere=anywhere)
                self._complained_at = self._count

    def _check_continuity(self, packet: av.Packet[av.VideoStream]) -> None:
        """A transport stream also breaks where two are joined, but a keyframe follows at once."""
        if packet.is_corrupt:
            self._since_break = 0
            if self._format not in ("mpegts", "hls"):
                self._timeline.damage()
        elif packet.is_keyframe:
            self._since_break = None
        elif self._since_break == 0:
            self._since_break = 1
        else:
            self._since_break = None
            self._timeline.damage()


class _AviTimestamps:
    """AVI has no timestamps. FFmpeg counts the packets that it finds, so a hole leaves no gap."""

    def __init__(self, stream: av.VideoStream, timeline: Timeline) -> None:
        self._stream, self._timeline = stream, timeline
        self._indexed = {entry.pos: entry.timestamp for entry in stream.index_entries}
        self._skipped = 0
        self._latest, self._longest = -1, 1

    def stamp(self, packet: av.Packet[av.VideoStream]) -> None:
        """Give the packet the timestamp that the index has for its place in the file."""
        counted = packet.dts or 0
        # The index points at a chunk's header, which is 8 bytes before the packet.
        indexed = self._indexed.get((packet.pos or 0) - 8, 0)
        if indexed - counted > self._skipped:
            self._skipped = indexed - counted
            self._timeline.damage()
        stamp = counted + self._skipped
        self._latest, self._longest = stamp, max(self._longest, stamp - self._latest)
        packet.pts = packet.dts = stamp

    def is_cut_short(self) -> bool:
        """The stated length includes empty chunks, by which a frame is shown for longer."""
        return self._latest + self._longest < self._stream.frames < UNKNOWN_COUNT


def _ends_badly(format_: str, ending: Ending, last: av.Packet[av.VideoStream]) -> bool:
    """For the formats that state no length: whether their last bytes cannot be a true end."""
    size, tail = ending
    if format_ in ("mpegts", *_NO_ZERO_RUNS) and tail == bytes(TAIL_BYTES):
        return True
    if format_ in ("mjpeg", "jpeg_pipe") and tail:
        return b"\xff\xd9" not in tail
    if format_ == "gif" and tail:
        return b"\0;" not in tail[-64:] and not tail.endswith(b"\0")
    if not size or last.pos is None:
        return False
    if format_ == "mpegts":
        return all((size - last.pos) % length for length in _TRANSPORT_PACKET_BYTES)
    return format_ == "yuv4mpegpipe" and last.pos + last.size < size
