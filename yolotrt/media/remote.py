"""URLs: pictures and videos on a server, and live streams."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from yolotrt.errors import YoloTrtError
from yolotrt.media.demuxer import PLAYLIST_FORMATS, Demuxer, NoVideo
from yolotrt.media.download import REMEDY, TIMEOUT, downloaded_frames
from yolotrt.media.listing import MEDIA_SUFFIXES, PICTURE_SUFFIXES
from yolotrt.media.live import LiveFeed
from yolotrt.media.probe import Probe
from yolotrt.media.recorded import Undecodable, recorded_frames
from yolotrt.media.source import Frame, Reading, Source

_FILE_SCHEMES = ("file:", "ftp:")
_CAMERA_SUFFIXES = (".jpg", ".jpeg", ".mjpg", ".mjpeg", ".ts", ".flv", ".asf", ".h264", ".264")
"""Cameras serve live video under these names, as other servers do files."""
_GRACE = 2.0
"""Seconds for which a silent server may hold up the sources that are known to be live."""


@dataclass(repr=False)
class Url(Source):
    """Anything that FFmpeg reads. Over HTTP, often only the server can tell whether it is live."""

    kind = "url"
    peers: Sequence[Url] = field(default=(), compare=False)
    """The URLs of the same job, whose servers are all asked at once."""

    def __post_init__(self) -> None:
        self._path: str = self.target.partition("?")[0].lower()
        self._is_http = self._path.startswith(("http:", "https:"))
        self._names_a_picture = self._is_http and self._path.endswith(PICTURE_SUFFIXES)
        self._probe: Probe | None = None
        self._live: bool | None = None
        if not self._is_http:
            self._live = not self._path.startswith(_FILE_SCHEMES)
        elif self._path.endswith(MEDIA_SUFFIXES) and not self._path.endswith(_CAMERA_SUFFIXES):
            self._live = False

    def __reduce__(self) -> tuple[type[Url], tuple[str, str]]:
        return Url, (self.name, self.target)

    def is_live(self) -> bool:
        if self._live is None:
            if self._probe is None:
                for url in (self, *self.peers):
                    if url._live is None and url._probe is None:
                        url._probe = Probe(partial(url._connect, quickly=True))
            assert self._probe
            self._live = self._await(self._probe)
        return self._live

    def expected_frames(self) -> int | None:
        if self.is_live():
            return None
        if self._names_a_picture:
            return 1
        return self._probe.length if self._probe else None

    def frames(self, reading: Reading) -> Iterator[Frame]:
        if self.is_live():
            yield from LiveFeed(self.name, self._connect_live, REMEDY, reading).frames()
        elif self._names_a_picture or (self._probe and self._probe.found == "picture"):
            yield from downloaded_frames(self.target, self.name, reading)
        else:
            try:
                yield from recorded_frames(self._connect_recorded, self.name, reading)
            except Undecodable:  # as is an MP4 with its index last, on a server that cannot seek
                if not self._is_http:
                    raise
                yield from downloaded_frames(self.target, self.name, reading)

    def _await(self, probe: Probe) -> bool:
        """A server that gives no answer is taken for a camera, unless the URL names a picture."""
        while not probe.done.wait(0.05):
            late = time.monotonic() > probe.began + _GRACE and not self._names_a_picture
            if late and any(url._is_known_live() for url in self.peers):
                return True
        return probe.found == "live" if probe.found else not self._names_a_picture

    def _is_known_live(self) -> bool:
        return self._probe.found == "live" if self._probe else bool(self._live)

    def _connect(self, *, quickly: bool) -> Demuxer:
        microseconds = str(int(TIMEOUT * 1e6))
        # On a kept connection, FFmpeg 9 aborts the process if a playlist's last segment is missing.
        options = {"rw_timeout": microseconds, "http_persistent": "0"}
        # This limit ends a playlist that has stopped growing. It takes the GIL at every poll.
        limit = 3 * TIMEOUT
        if self._path.startswith("rtsp"):
            options |= {
                "timeout": microseconds,
                "rtsp_flags": "prefer_tcp",
                "allowed_media_types": "video",
                "probesize": "32",  # the session's description names the codec
            }
            return Demuxer(self.target, self.name, options=options)
        if quickly:
            options["analyzeduration"] = "500000"
        return Demuxer(self.target, self.name, options=options, timeout=limit)

    def _connect_live(self) -> Demuxer:
        if probe := self._probe:
            probe.done.wait()
            if probe.found in ("picture", "recording"):
                raise YoloTrtError(
                    f"{self.name}: is not live, but answered too late to be read before the live"
                    " sources; give it without them"
                )
        return (probe and probe.take()) or self._connect(quickly=True)

    def _connect_recorded(self) -> Demuxer:
        try:
            demuxer = self._connect(quickly=False)
        except NoVideo as error:
            raise YoloTrtError(f"{self.name}: gives no video; {REMEDY} ({error})") from None
        if self._is_http and not demuxer.size and demuxer.format not in PLAYLIST_FORMATS:
            demuxer.close()
            raise Undecodable  # FFmpeg cannot tell the end of such a download from a break
        return demuxer
