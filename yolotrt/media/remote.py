"""URLs: pictures and videos on a server, and live streams."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import av

from yolotrt.errors import YoloTrtError
from yolotrt.media.demuxer import PLAYLIST_FORMATS, USUAL_FPS, Demuxer, NoVideo
from yolotrt.media.integrity import Ending
from yolotrt.media.listing import MEDIA_SUFFIXES, PICTURE_SUFFIXES
from yolotrt.media.live import LiveFeed
from yolotrt.media.piped import ByteStream
from yolotrt.media.recorded import Undecodable, estimate_frames, recorded_frames
from yolotrt.media.source import Frame, Reading, Source

TIMEOUT = 10.0
"""Seconds without an answer after which a connection counts as lost."""

_REMEDY = "check the address and the login, and that the server is running"
_FILE_SCHEMES = ("file", "ftp", "sftp", "smb")
_CAMERA_SUFFIXES = (".jpg", ".jpeg", ".mjpg", ".mjpeg", ".ts", ".flv", ".asf", ".h264", ".264")
"""Cameras serve live video under these names, as servers do files."""
_GRACE = 2.0
"""Seconds for which a silent server may hold up the cameras that have answered."""
_LISTENING = 1.0
_BACKLOG = 30.0
"""Seconds of video, more than a live server sends at once."""
_probing = threading.Semaphore(256)


@dataclass(repr=False)
class Url(Source):
    """Anything that FFmpeg reads. Over HTTP, only the server can tell a file from a camera."""

    kind = "url"
    peers: Sequence[Url] = field(default=(), compare=False)
    """The URLs of the same job, whose servers are all asked at once."""
    _live: bool | None = field(default=None, init=False, compare=False)
    _probe: _Probe | None = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        scheme, path = self._scheme, self._path
        if scheme not in ("http", "https"):
            self._live = scheme not in _FILE_SCHEMES
        elif path.endswith(MEDIA_SUFFIXES) and not path.endswith(_CAMERA_SUFFIXES):
            self._live = False

    def __reduce__(self) -> tuple[type[Url], tuple[str, str]]:
        return Url, (self.name, self.target)

    @property
    def _scheme(self) -> str:
        return str(self.target).partition(":")[0].lower()

    @property
    def _path(self) -> str:
        return str(self.target).partition("?")[0].lower()

    def is_live(self) -> bool:
        if self._live is None:
            if self._probe is None:
                for url in (self, *self.peers):
                    if url._live is None and url._probe is None:
                        url._probe = _Probe(url)
            assert self._probe
            self._live = self._await(self._probe)
        return self._live

    def _await(self, probe: _Probe) -> bool:
        """A server that gives no answer is taken for a camera, unless the URL names a file."""
        names_a_file = self._path.endswith(MEDIA_SUFFIXES) and "mjp" not in self._path
        while not probe.done.wait(0.05):
            late = time.monotonic() > probe.began + _GRACE
            if late and not names_a_file and any(url._is_known_live() for url in self.peers):
                return True
        return not names_a_file if probe.live is None else probe.live

    def _is_known_live(self) -> bool:
        return bool(self._probe.live if self._probe else self._live)

    def expected_frames(self) -> int | None:
        if self._probe and not self.is_live():
            return self._probe.length
        return 1 if self._path.endswith(PICTURE_SUFFIXES) else None

    def frames(self, reading: Reading) -> Iterator[Frame]:
        if self.is_live():
            yield from LiveFeed(self.name, self._connect_live, _REMEDY, reading).frames()
        elif not self._scheme.startswith("http"):
            yield from self._streamed(reading)
        elif (
            self._probe.still
            if self._probe and self._probe.live is not None
            else self._path.endswith(PICTURE_SUFFIXES)
        ):
            yield from self._downloaded(reading)
        else:
            try:
                yield from self._streamed(reading)
            except Undecodable:  # as is an MP4 with its index last, on a server that cannot seek
                yield from self._downloaded(reading)

    def connect(self) -> Demuxer:
        microseconds = str(int(TIMEOUT * 1e6))
        options = {"rw_timeout": microseconds}
        # PyAV's own limit on a read takes the GIL at every poll, so RTSP does without it.
        read_limit = None
        if self._scheme in ("rtsp", "rtsps"):
            options |= {
                "timeout": microseconds,
                "rtsp_flags": "prefer_tcp",
                "allowed_media_types": "video",
                "probesize": "32",  # the session's description names the codec
            }
        else:
            read_limit = 3 * TIMEOUT  # for a playlist that has stopped growing
        return Demuxer(self.target, self.name, options=options, timeout=(3 * TIMEOUT, read_limit))

    def _connect_live(self) -> Demuxer:
        probe = self._probe
        if probe and not probe.taken:
            probe.done.wait()
            if probe.live is False:
                raise YoloTrtError(
                    f"{self.name}: is a recording, but answered too late to be read before the"
                    " cameras; give it without them"
                )
            if demuxer := probe.take():
                return demuxer
        return self.connect()

    def _streamed(self, reading: Reading) -> Iterator[Frame]:
        demuxer = None

        def connect() -> Demuxer:
            nonlocal demuxer
            try:
                demuxer = (self._probe and self._probe.take()) or self.connect()
            except NoVideo as error:
                raise Undecodable(f"{self.name}: gives no video; {_REMEDY} ({error})") from None
            return demuxer

        return recorded_frames(
            connect, self.name, reading, lambda: Ending(demuxer.size if demuxer else 0)
        )

    def _downloaded(self, reading: Reading) -> Iterator[Frame]:
        import requests
        import urllib3

        try:
            with requests.get(self.target, stream=True, timeout=TIMEOUT) as response:
                if not response.ok:
                    raise YoloTrtError(
                        f"{self.name}: the server answered {response.status_code}; check the"
                        " address and the login"
                    )
                response.raw.enforce_content_length = True
                stream = ByteStream(partial(response.raw.read, decode_content=True))
                yield from stream.frames(self.name, reading)
                return
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            reason = type(error).__name__
        # The error can hold the URL, so it is neither quoted nor chained.
        raise YoloTrtError(f"{self.name}: cannot be fetched ({reason}); {_REMEDY}")


class _Probe:
    """Connects to an HTTP address in a thread of its own, to learn what is served there."""

    def __init__(self, url: Url) -> None:
        self.began, self.done = time.monotonic(), threading.Event()
        self.live: bool | None = None
        """None if the server gave nothing that FFmpeg reads."""
        self.still, self.taken = False, False
        self.length: int | None = None
        self._kept: Demuxer | NoVideo | None = None
        threading.Thread(target=self._run, args=[url], name="yolotrt-probe", daemon=True).start()

    def take(self) -> Demuxer | None:
        """The probe's connection, once, if that is still open. Some servers allow no second."""
        kept, self._kept, self.taken = self._kept, None, True
        if isinstance(kept, NoVideo):
            raise kept
        return kept

    def _run(self, url: Url) -> None:
        try:
            with _probing:
                self._examine(url.connect())
        except (NoVideo, YoloTrtError) as error:
            self._kept = NoVideo(str(error))
        finally:
            self.done.set()

    def _examine(self, demuxer: Demuxer) -> None:
        format_, stated = demuxer.format, bool(demuxer.container.duration)
        if format_ == "mpjpeg" or (format_ in PLAYLIST_FORMATS and not stated):
            self._kept, self.live = demuxer, True
            return
        self.still = format_ in ("image2", "gif") or format_.endswith("_pipe")
        if not demuxer.size and not stated and not _ends_soon(demuxer):
            self._kept, self.live = demuxer, True
            return
        self.live = False
        with closing(demuxer):
            self.length = 1 if self.still else estimate_frames(demuxer)


def _ends_soon(demuxer: Demuxer) -> bool:
    """For a stream of no stated length: a file comes much faster than it plays, and then ends."""
    began, frames = time.monotonic(), 0
    read: list[av.Packet[Any]] = []
    packets = demuxer.packets
    demuxer.packets = chain(read, packets)
    for packet in packets:
        read.append(packet)
        frames += packet.stream is demuxer.stream
        if frames > _BACKLOG * (demuxer.fps or USUAL_FPS):
            return True
        if time.monotonic() > began + _LISTENING:
            return False
    return True
