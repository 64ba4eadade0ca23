"""Cameras and streams: every frame as it arrives, and a new connection when one is lost."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain

import av

from yolotrt.errors import YoloTrtError
from yolotrt.media.decoder import Decoder
from yolotrt.media.demuxer import PLAYLIST_FORMATS, USUAL_FPS, Demuxer, NoVideo
from yolotrt.media.lag import current_packets
from yolotrt.media.source import Frame, Reading, Source
from yolotrt.vision.video_picture import VideoPicture

log = logging.getLogger("yolotrt")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0
_PLAYLIST_PACE = 0.8
"""A playlist comes seconds at a time, and most of its frames would be dropped. They are given at
this share of their interval, which is under 1 so that a backlog shrinks."""
_UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")
"""They carry no timestamps, and FFmpeg makes some up at 25 frames/s."""
_JUMP = 5.0
"""Seconds by which timestamps may outrun the clock before they count as reset."""
_FRUITLESS = 1000
"""Packets in a row that give no frame, after which a new connection and decoder are tried."""
_REORDERED = 64
"""More packets than a decoder ever holds back."""


class Camera(Source):
    """A camera of this machine, by its number or its device file."""

    kind = "camera"

    def is_live(self) -> bool:
        return True

    def frames(self, reading: Reading) -> Iterator[Frame]:
        remedy = "check that it is plugged in, is not in use, and that you may use it"
        return LiveFeed(self.name, self._connect, remedy, reading).frames()

    def _connect(self) -> Demuxer:
        if sys.platform == "darwin":
            # FFmpeg asks for 29.97 frames/s by default, which most cameras refuse.
            options = {"framerate": "30"}
            return Demuxer(f"{self.target}:none", self.name, format="avfoundation", options=options)
        if sys.platform == "win32":
            return Demuxer(f"video={_dshow_device(self.target)}", self.name, format="dshow")
        device = f"/dev/video{self.target}" if isinstance(self.target, int) else self.target
        return Demuxer(device, self.name, format="v4l2")


def _dshow_device(number: int) -> str:
    """DirectShow opens cameras by name only."""
    try:
        devices = av.device.enumerate_input_devices("dshow")
        return [device.name for device in devices if "video" in device.media_types][number]
    except (av.FFmpegError, IndexError):
        raise NoVideo("No such device") from None


class LiveFeed:
    """The frames of one live source, over as many connections as it takes."""

    def __init__(
        self, name: str, connect: Callable[[], Demuxer], remedy: str, reading: Reading
    ) -> None:
        self._name, self._connect, self._remedy, self._reading = name, connect, remedy, reading
        self._count = 0
        self._time = self._received = 0.0
        self._seen_at = time.monotonic()
        """When the latest frame came, or else when the reading began."""

    def frames(self) -> Iterator[Frame]:
        name, reading = self._name, self._reading
        pause, told = _FIRST_PAUSE, False
        while not reading.stop.is_set():
            before = self._count
            try:
                with closing(self._connect()) as demuxer:
                    duration = demuxer.duration
                    if duration and demuxer.format in PLAYLIST_FORMATS and self._count:
                        raise NoVideo("the playlist has ended")
                    yield from self._connection(demuxer, announce=told)
                    if duration and self._count and self._time > duration - 1:
                        return  # a recording, which a server has played to its end
                    reason = demuxer.failure or "no frame decodes"
            except NoVideo as error:
                reason = str(error)
            if reading.stop.is_set():
                return
            patience = reading.reconnect - (time.monotonic() - self._seen_at)
            if not self._count and (patience <= 0 or not reading.several):
                raise YoloTrtError(f"{name}: gives no video; {self._remedy} ({reason})")
            if patience <= 0:
                raise YoloTrtError(
                    f"{name}: was lost and not back within {reading.reconnect:g} s; check the"
                    " source, or allow more time to reconnect"
                )
            if self._count > before:
                log.warning("%s: connection lost; reconnecting", name)
                pause = _FIRST_PAUSE
            elif not told:
                log.warning("%s: gives no video (%s); trying again", name, reason)
            told = True
            reading.stop.wait(min(pause, patience))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _connection(self, demuxer: Demuxer, *, announce: bool) -> Generator[Frame, None, None]:
        stop, stream = self._reading.stop, demuxer.stream
        timed, time_base = demuxer.format not in _UNTIMED_FORMATS, float(stream.time_base or 0)
        fps, last_pts, spacing = None, None, 0.0
        with closing(Decoder(stream, self._reading.gpu, live=True)) as decoder:
            for picture, received, missed in _decoded(demuxer, decoder, self._reading):
                if fps is None:  # some streams state it only in their first frame
                    fps = (demuxer.fps if timed else None) or 0
                    if demuxer.format in PLAYLIST_FORMATS:
                        spacing = _PLAYLIST_PACE / (fps or USUAL_FPS)
                    if announce:
                        log.info("%s: reconnected", self._name)
                if spacing:
                    stop.wait(self._seen_at + spacing - time.monotonic())
                pts = picture.frame.pts if timed else None
                elapsed = max(received - self._received, 1e-6) if self._count else 0.0
                if pts is not None and last_pts is not None:
                    stated = (pts - last_pts) * time_base
                    elapsed = stated if 0 < stated < elapsed + _JUMP else elapsed
                last_pts, self._received, self._seen_at = pts, received, time.monotonic()
                self._time += elapsed
                index = self._count + missed
                self._count = index + 1
                rate = fps or (index / self._time if self._time >= 1 else USUAL_FPS)
                yield Frame(self._name, index, picture, rate, True, round(self._time, 6), received)


def _decoded(
    demuxer: Demuxer, decoder: Decoder, reading: Reading
) -> Iterator[tuple[VideoPicture, float, int]]:
    """Each frame, the Unix time at which its packet came, and how many were passed over first."""
    may_lag = demuxer.format not in (*_UNTIMED_FORMATS, *PLAYLIST_FORMATS)
    arrivals: dict[int | None, float] = {}
    fruitless = missed = 0
    for packet, skipped in chain(current_packets(_video(demuxer, reading), may_lag), [(None, 0)]):
        if reading.stop.is_set() or fruitless > _FRUITLESS:
            return
        now = time.time()
        if skipped:
            missed += skipped
            decoder.forget()
        if packet is not None:
            arrivals[packet.pts], fruitless = now, fruitless + 1
            if len(arrivals) > _REORDERED:  # the oldest gave no frame
                del arrivals[next(iter(arrivals))]
        try:
            pictures = decoder.decode(packet)
        except av.FFmpegError:
            continue
        for picture in pictures:
            yield picture, arrivals.pop(picture.frame.pts, now), missed
            fruitless = missed = 0


def _video(demuxer: Demuxer, reading: Reading) -> Iterator[av.Packet[av.VideoStream]]:
    for packet in demuxer.packets:
        if reading.stop.is_set():
            return
        demuxer.take_messages()
        if packet.stream is demuxer.stream:
            yield packet
