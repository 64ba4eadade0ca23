"""Videos that have an end: every frame that decodes, and then an error if any was lost."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from itertools import islice

import av

from yolotrt import files
from yolotrt.errors import YoloTrtError
from yolotrt.media.decoder import Decoder
from yolotrt.media.demuxer import USUAL_FPS, Demuxer, NoVideo
from yolotrt.media.ffmpeg_log import warning_log
from yolotrt.media.integrity import TAIL_BYTES, Ending, Integrity
from yolotrt.media.parallel import ParallelDecoder
from yolotrt.media.source import Frame, Reading, Source, spoken
from yolotrt.media.timeline import Timeline

_PACKETS_COUNTED = 256


class Undecodable(YoloTrtError):
    """A video that gave no frame at all."""


class VideoFile(Source):
    """A video, or an animated GIF, on disk."""

    kind = "video"

    def expected_frames(self) -> int | None:
        return self._length

    @cached_property
    def _length(self) -> int | None:
        with suppress(NoVideo, YoloTrtError), closing(self._open()) as demuxer:
            return estimate_frames(demuxer)
        return 0

    def frames(self, reading: Reading) -> Iterator[Frame]:
        with files.reading(self.target) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - TAIL_BYTES, 0))
            ending = Ending(size, file.read(TAIL_BYTES))
        yield from recorded_frames(self._open, self.name, reading, lambda: ending)

    def _open(self) -> Demuxer:
        return open_file(self.target, self.name)


def open_file(path: str, name: str) -> Demuxer:
    # Without the prefix, FFmpeg would take what stands before a colon for a protocol.
    return Demuxer(f"file:{path}", name)


def is_video(path: str) -> bool:
    with suppress(NoVideo), closing(open_file(path, path)):
        return True
    return False


def estimate_frames(demuxer: Demuxer) -> int | None:
    """As the container states, or else by the packets. None if those are many."""
    if demuxer.stated_frames:
        return demuxer.stated_frames
    packets = (packet for packet in demuxer.packets if packet.stream is demuxer.stream)
    count = sum(1 for _ in islice(packets, _PACKETS_COUNTED))
    return count if count < _PACKETS_COUNTED else None


def recorded_frames(
    open_video: Callable[[], Demuxer],
    name: str,
    reading: Reading,
    ending: Callable[[], Ending] | None = None,
) -> Iterator[Frame]:
    """The frames of a video, which is opened here so that FFmpeg's first warnings are heard."""
    with warning_log.prepared:
        try:
            with warning_log.listening:
                demuxer = open_video()
        except NoVideo as error:
            raise _undecodable(name, str(error)) from None
        with closing(demuxer), ExitStack() as stack:
            fps = demuxer.fps or USUAL_FPS
            timeline = Timeline(demuxer.format, float(demuxer.stream.time_base or 1), fps)
            integrity = Integrity(demuxer, timeline)
            heard = demuxer.packets_with_warnings()
            gpu = reading.gpu
            own = Decoder(demuxer.stream, gpu, live=False, may_begin_late=not integrity.began)
            decoder: Decoder | ParallelDecoder = stack.enter_context(closing(own))
            # An AVI's packets get their timestamps from `integrity`, so none can be decoded early.
            if gpu and gpu.spare_bytes and demuxer.on_disk and demuxer.format != "avi":
                decoder = ParallelDecoder(own, demuxer.stream, gpu)
                heard = stack.enter_context(closing(decoder)).ahead(heard)
            for packet in integrity.packets(heard):
                try:
                    decoded = decoder.decode(packet)
                except av.FFmpegError:
                    if integrity.began:
                        timeline.damage()
                    continue
                for picture in decoded:
                    if timeline.advance(picture.frame):
                        time = round(timeline.time, 6)
                        yield Frame(name, timeline.index, picture, fps, False, time)
            if timeline.index < 0:
                raise _undecodable(name, "no frame decodes")
            fault = integrity.verdict(ending() if ending else Ending(demuxer.size))
    if fault:
        raise YoloTrtError(f"{spoken(name)}: {fault}; copy it again")


def _undecodable(name: str, reason: str) -> Undecodable:
    return Undecodable(
        f"{spoken(name)}: is not a picture or video that can be decoded ({reason}), or is cut"
        " short; copy it again or convert it to H.264"
    )
