"""Asks an HTTP server whether it serves a picture, a recording or a live stream."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from itertools import chain
from typing import Any, Literal

import av

from yolotrt.errors import YoloTrtError
from yolotrt.media.demuxer import PLAYLIST_FORMATS, USUAL_FPS, Demuxer, NoVideo
from yolotrt.media.ffmpeg_log import warnings_enabled
from yolotrt.media.recorded import estimate_frames

_LISTENING = 1.0
"""Seconds for which a stream of no stated length is watched."""
_BACKLOG = 30.0
"""Seconds of video, more than a live server sends at once."""
_ENDLESS = 10**9
"""Some cameras state a length of at least this many bytes."""

_at_once = threading.Semaphore(256)


class Probe:
    """Connects in a thread of its own. Its findings stand once `done` is set."""

    def __init__(self, connect: Callable[[], Demuxer]) -> None:
        self.began, self.done = time.monotonic(), threading.Event()
        self.found: Literal["picture", "recording", "live"] | None = None
        """None if the server gave nothing that FFmpeg reads."""
        self.length: int | None = None
        self._kept: Demuxer | NoVideo | None = None
        threading.Thread(
            target=self._run, args=[connect], name="yolotrt-probe", daemon=True
        ).start()

    def take(self) -> Demuxer | None:
        """The probe's connection or failure, once. Some servers allow no second connection."""
        kept, self._kept = self._kept, None
        if isinstance(kept, NoVideo):
            raise kept
        return kept

    def _run(self, connect: Callable[[], Demuxer]) -> None:
        try:
            with _at_once, warnings_enabled():
                self._examine(connect())
        except NoVideo as error:
            self._kept = error
        except YoloTrtError:  # such as too many pixels, which is told when it is read
            self.found = "recording"
        finally:
            self.done.set()

    def _examine(self, demuxer: Demuxer) -> None:
        format_, self._kept = demuxer.format, demuxer
        if format_ in PLAYLIST_FORMATS:
            stated, live = True, not demuxer.container.duration
        else:
            stated = 0 < demuxer.size < _ENDLESS
            live = not stated and (format_ == "mpjpeg" or not _is_finite(demuxer))
        if live:
            self.found = "live"
            return
        picture = format_ in ("image2", "gif") or format_.endswith("_pipe")
        # FFmpeg takes an AVIF for an MP4 of one frame.
        if stated or picture or demuxer.stream.frames == 1:
            # A server may drop a connection that waits for its turn, so a file is fetched anew.
            self.length, self._kept = estimate_frames(demuxer), None
            demuxer.close()
        self.found = "picture" if self.length == 1 or format_ == "gif" else "recording"


def _is_finite(demuxer: Demuxer) -> bool:
    """A file states its duration, or else comes much faster than it plays."""
    if demuxer.container.duration:
        return True
    began, frames, packets = time.monotonic(), 0, demuxer.packets
    read: list[av.Packet[Any]] = []
    demuxer.packets = chain(read, packets)
    for packet in packets:
        read.append(packet)
        frames += packet.stream is demuxer.stream
        if frames > _BACKLOG * (demuxer.fps or USUAL_FPS):
            return True
        if time.monotonic() > began + _LISTENING:
            return False
    return not demuxer.failure or time.monotonic() < began + _LISTENING
