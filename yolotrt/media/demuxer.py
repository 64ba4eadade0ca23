"""Opens a video with FFmpeg, and gives the packets of its main video stream."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import av
import av.logging
from av.stream import Discard, Disposition

from yolotrt.errors import YoloTrtError
from yolotrt.media.ffmpeg_log import warning_log
from yolotrt.vision.pictures import check_size

USUAL_FPS = 25.0
PLAYLIST_FORMATS = ("hls", "dash")
STATE_THEIR_DURATION = ("flv", "mxf", "asf")
"""A cut in these shows only by the duration, which is that of the longest stream."""
UNKNOWN_COUNT = 1 << 30
"""The length that an AVI states if it was written to a pipe."""

_OPTIONS = {"resync_size": "512"}
"""FFmpeg passes over this many bytes of damage in a transport stream before it says so."""
_RESYNC_ATTEMPTS = 500_000
_READ_AHEAD_BYTES, _READ_AHEAD_PACKETS = 1 << 20, 64
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
"""Before 19, PyAV refuses a video whose title is not UTF-8."""
_PICTURE_CODECS = ("mjpeg", "png", "bmp")

Message = tuple[int, str, str]
"""FFmpeg's level, component and text. It can quote the URL, so it is never shown."""


class Heard(NamedTuple):
    """A packet, or None at the end, with what FFmpeg said as it was read."""

    packet: av.Packet[Any] | None
    messages: list[Message]


class NoVideo(Exception):
    """FFmpeg found no video that it can decode. The text is the reason, and quotes no URL."""


class Demuxer:
    """`target` and `settings` are those of `av.open`. Errors call the video `name`."""

    def __init__(self, target: Any, name: str, **settings: Any) -> None:
        reason = None
        settings["options"] = _OPTIONS | settings.get("options", {})
        self.on_disk = isinstance(target, str) and target.startswith("file:")
        self._messages: list[Message]
        with av.logging.Capture() as self._messages:
            try:
                self.container = av.open(target, "r", **_ANY_METADATA, **settings)
            except av.FFmpegError as error:
                reason = error.strerror
        if reason is not None:  # outside the handler, so that FFmpeg's error is not chained
            raise NoVideo(reason)
        try:
            self.stream = _main_stream(self.container, name)
        except (NoVideo, YoloTrtError):
            self.close()
            raise
        self.format = self.container.format.name.partition(",")[0]
        for other in self.container.streams:
            if other is not self.stream and self.format not in STATE_THEIR_DURATION:
                other.discard = Discard.all  # else every variant of a playlist is downloaded
        self.failure: str | None = None
        """Why the packets ended, if that was an error."""
        self.packets: Iterator[av.Packet[Any]] = self._packets()
        """Those of `stream`, and perhaps of others."""

    @property
    def fps(self) -> float | None:
        """The frame rate, if the container or the stream states a credible one."""
        stream = self.stream
        rates = (stream.average_rate, stream.codec_context.framerate, stream.guessed_rate)
        return next((float(rate) for rate in rates if rate and 0 < rate < 1000), None)

    @property
    def stated_frames(self) -> int:
        """As the container states them or its duration implies, or 0. Sound videos may differ."""
        if 0 < self.stream.frames < UNKNOWN_COUNT:
            return self.stream.frames
        return round(self.duration * (self.fps or 0))

    @property
    def duration(self) -> float:
        """In seconds, or 0 if FFmpeg cannot tell."""
        return max(self.container.duration or 0, 0) / 1e6

    @property
    def size(self) -> int:
        """In bytes, or 0 if the source does not state it."""
        return max(self.container.size or 0, 0)

    def packets_with_warnings(self) -> Iterator[Heard]:
        """`packets`, with FFmpeg's log on while they are read. A file is read many at a time."""
        most = _READ_AHEAD_PACKETS if self.on_disk else 1
        while True:
            read, size = [], 0
            with warning_log.listening:
                for packet in islice(self.packets, most):
                    read.append(Heard(packet, self.take_messages()))
                    if (size := size + packet.size) > _READ_AHEAD_BYTES:
                        break
            if not read:
                yield Heard(None, self.take_messages())
                return
            yield from read

    def take_messages(self) -> list[Message]:
        taken, self._messages[:] = self._messages[:], []
        return taken

    def _packets(self) -> Iterator[av.Packet[Any]]:
        packets, failures = self.container.demux(), 0
        while failures < _RESYNC_ATTEMPTS:
            try:
                with av.logging.Capture() as logged:
                    packet = next(packets, None)
            except (av.error.BlockingIOError, av.InvalidDataError):
                # The demuxer has given up its search for a packet, but can be asked to go on.
                logged[:] = [] if failures else [(av.logging.ERROR, self.container.format.name, "")]
                packets, failures = self.container.demux(), failures + 1
                continue
            except av.FFmpegError as error:
                self.failure = error.strerror
                return
            except IndexError:  # PyAV raises it at the end, if a stream appeared on the way
                return
            finally:
                self._messages += logged
            if packet is None:
                return
            if packet.size:
                failures = 0
                yield packet
        self.failure = "Invalid data"

    def close(self) -> None:
        with av.logging.Capture(), suppress(av.FFmpegError):
            self.container.close()


def _main_stream(container: av.container.InputContainer, name: str) -> av.VideoStream:
    """The first video stream that is not cover art or thumbnails."""
    extras = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & extras]
    if not streams:
        raise NoVideo("no video stream")
    if not (streams := [stream for stream in streams if stream.codec_context is not None]):
        raise NoVideo("no decoder for its codec")
    # Not every program marks cover art as such.
    stream = min(streams, key=lambda stream: stream.codec_context.name in _PICTURE_CODECS)
    if (codec := stream.codec_context).width and codec.height:
        check_size(codec.width, codec.height, name)
    return stream
