"""Asks an HTTP server whether it serves a picture, a recording or a live stream."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import closing
from itertools import chain
from typing import Any, Literal

import av

from yolotrt.errors import YoloTrtError
from yolotrt.media.demuxer import PLAYLIST_FORMATS, USUAL_FPS, Demuxer, NoVideo
from yolotrt.media.recorded import estimate_frames

_LISTENING = 1.0
"""Seconds for which a stream of no stated length is watched."""
_BACKLOG = 30.0
"""Seconds of video, more than a live server sends at once."""
_FRESH = 10.0
"""Seconds after which an unread connection holds only old frames, as when an engine was built."""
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
        self._found_at = 0.0
        threading.Thread(
            target=self._run, args=[connect], name="yolotrt-probe", daemon=True
        ).start()

    def take(self) -> Demuxer | None:
        """A live stream's connection or the failure, once, since a server may allow no second."""
        kept, self._kept = self._kept, None
        if isinstance(kept, Demuxer) and time.monotonic() > self._found_at + _FRESH:
            kept.close()
            return None
        if isinstance(kept, NoVideo):
            raise kept
        return kept

    def _run(self, connect: Callable[[], Demuxer]) -> None:
        try:
            with _at_once:
                self._examine(connect())
        except NoVideo as error:
            self._kept = error
        except YoloTrtError:  # such as too many pixels, which is told when it is read
            self.found = "recording"
        finally:
            self.done.set()

    def _examine(self, demuxer: Demuxer) -> None:
        if _is_live(demuxer):
            self.found, self._kept, self._found_at = "live", demuxer, time.monotonic()
            return
        # A server may drop a connection that waits for its turn, so a file is fetched anew.
        with closing(demuxer):
            self.length = estimate_frames(demuxer)
        self.found = "picture" if self.length == 1 or demuxer.format == "gif" else "recording"


def _is_live(demuxer: Demuxer) -> bool:
    """A file states its size or its duration, or else comes much faster than it plays."""
    if demuxer.format in PLAYLIST_FORMATS:
        return not demuxer.duration
    if 0 < demuxer.size < _ENDLESS or demuxer.duration:
        return False
    if demuxer.format == "mpjpeg":
        return True
    began, frames, packets = time.monotonic(), 0, demuxer.packets
    read: list[av.Packet[Any]] = []
    demuxer.packets = chain(read, packets)
    for packet in packets:
        read.append(packet)
        frames += packet.stream is demuxer.stream
        if frames > _BACKLOG * (demuxer.fps or USUAL_FPS):
            return False
        if time.monotonic() > began + _LISTENING:
            return True
    return False
