"""Decodes several stretches of one video file at once, since a GPU has several video engines."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import av

from yolotrt.media.decoder import Decoder
from yolotrt.media.demuxer import Heard
from yolotrt.media.gops import ClosedGops
from yolotrt.media.nvdec import GpuDecoder, GpuDecoders
from yolotrt.vision.video_picture import VideoPicture

_SHORTEST = 32
"""Packets of a stretch, so that each is worth the restart of a decoder."""
_MOST_AHEAD, _MOST_AHEAD_BYTES = 2048, 64 << 20
"""Of the packets that are read before their turn."""


@dataclass(eq=False)
class _Stretch:
    """Whole closed GOPs. Unless a spare decoder makes its `pictures`, the video's own does."""

    packets: list[av.Packet[Any]] = field(default_factory=list)
    is_whole: bool = False
    decoder: GpuDecoder | None = None
    pictures: Future[deque[list[VideoPicture]]] | None = None
    """For each packet, those that it completes, and then the rest."""


class ParallelDecoder:
    """Is used as `decoder` is, on the packets that have come through `ahead`.

    It gives the same frames however many spare decoders help: each stretch begins with an empty
    decoder, and one with any sign of damage is left to `decoder`.
    """

    def __init__(self, decoder: Decoder, stream: av.VideoStream, gpu: GpuDecoders) -> None:
        self._own, self._stream, self._gpu = decoder, stream, gpu
        codec = stream.codec_context
        self._gops = ClosedGops(codec.name, codec.extradata)
        self._frame_bytes = max(codec.width * codec.height * 3 // 2, 1)
        most_stretches = _MOST_AHEAD // _SHORTEST  # threads start only as they are needed
        self._threads = ThreadPoolExecutor(most_stretches, "yolotrt-nvdec")
        self._current = _Stretch()
        self._coming: deque[_Stretch] = deque()
        self._length = 0
        """The packets so far of the latest stretch."""
        self._ready: deque[list[VideoPicture]] = deque()
        self._held: list[VideoPicture] = []
        """The last of a stretch, until a packet decodes without an error."""

    def ahead(self, heard: Iterable[Heard]) -> Iterator[Heard]:
        """The same items, read ahead until a whole stretch has to wait for a spare decoder."""
        window: deque[Heard] = deque()
        reach, nbytes = min(self._gpu.spare_bytes // self._frame_bytes, _MOST_AHEAD), 0
        for count, item in enumerate(heard):
            window.append(item)
            if item.packet is not None:
                nbytes += item.packet.size
                if item.packet.stream is self._stream:
                    self._note(item.packet)
            # The window opens by degrees, so that frames keep coming meanwhile.
            full = len(window) > min(reach, count * 7 // 8) or nbytes > _MOST_AHEAD_BYTES
            if full or not self._wants_more():
                first = window.popleft()
                nbytes -= first.packet.size if first.packet is not None else 0
                yield first
        if self._coming and self._gops.are_known:  # else the frames may have grown
            self._coming[-1].is_whole = True
            self._hand_out()
        yield from window

    def decode(self, packet: av.Packet[av.VideoStream] | None) -> list[VideoPicture]:
        if self._coming and packet is self._coming[0].packets[0]:
            self._begin(self._coming.popleft())
        pictures = self._next(packet)
        held, self._held = self._held, []
        return held + pictures

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for stretch in (self._current, *self._coming):
            self._release(stretch)

    def _wants_more(self) -> bool:
        """Stretches go to the spare decoders in order, and only the last is not whole."""
        waiting = len(self._coming) > 1 and not self._coming[-2].pictures
        return self._own.is_on_gpu and self._gops.are_known and not waiting

    def _note(self, packet: av.Packet[Any]) -> None:
        if self._gops.begins_one(packet) and self._length >= _SHORTEST and self._own.is_on_gpu:
            if self._coming:
                self._coming[-1].is_whole = True
                self._hand_out()
            self._coming.append(_Stretch())
            self._length = 0
        self._length += 1
        if self._coming:
            self._coming[-1].packets.append(packet)

    def _hand_out(self) -> None:
        for stretch in self._coming:
            if stretch.is_whole and not stretch.pictures:
                if not self._gpu.reserve(len(stretch.packets) * self._frame_bytes):
                    return
                stretch.pictures = self._threads.submit(self._decode_whole, stretch)

    def _begin(self, stretch: _Stretch) -> None:
        ended, self._current = self._current, stretch
        self._release(ended)
        self._hand_out()
        try:
            self._held += self._next(None)
        finally:
            self._own.forget()
            self._ready = stretch.pictures.result() if stretch.pictures else deque()

    def _next(self, packet: av.Packet[av.VideoStream] | None) -> list[VideoPicture]:
        return self._ready.popleft() if self._ready else self._own.decode(packet)

    def _release(self, stretch: _Stretch) -> None:
        if stretch.decoder:
            self._gpu.give(stretch.decoder)
        if stretch.pictures:
            self._gpu.release()

    def _decode_whole(self, stretch: _Stretch) -> deque[list[VideoPicture]]:
        """Runs in a thread of its own. It gives nothing unless every packet gave a sound frame."""
        stretch.decoder = self._gpu.take(self._stream.codec_context, stretch.packets[0])
        if stretch.decoder is None:
            return deque()
        try:
            given = self._own.decode_with(stretch.decoder, (*stretch.packets, None))
        except av.FFmpegError:
            return deque()
        sound = sum(not picture.frame.is_corrupt for pictures in given for picture in pictures)
        return deque(given if sound == len(stretch.packets) else ())
