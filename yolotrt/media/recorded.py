"""The frames of the sources that have an end, every one and in order."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from yolotrt.errors import YoloTrtError
from yolotrt.media.listing import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from yolotrt.media.live import connect, unreachable
from yolotrt.media.piped import piped
from yolotrt.media.source import Frame, Source
from yolotrt.media.urls import PLAYLIST_SUFFIXES, fetch_picture, url_path
from yolotrt.media.video import ahead, all_frames, estimate_frames, file_frames, stated_frames

_VIDEOS_COUNTED = 16


def may_end(source: Source) -> bool:
    """False for what is surely live. Only its server can tell about the address of a file."""
    if source.kind != "url":
        return source.kind != "camera"
    address = url_path(source.target)
    return address.startswith(("http://", "https://", "file://")) and address.endswith(
        PICTURE_SUFFIXES + VIDEO_SUFFIXES + PLAYLIST_SUFFIXES
    )


def expected_frames(sources: list[Source]) -> int | None:
    """How many frames the sources hold, if that is quick to tell."""
    others = [source for source in sources if source.kind != "picture"]
    if len(others) > _VIDEOS_COUNTED or any(source.kind != "video" for source in others):
        return None
    total = len(sources) - len(others)
    for video in others:
        if (count := estimate_frames(video.target)) is None:
            return None
        total += count
    return total


class Recorded:
    """Gives frames, with each error in its place. What turns out to be live is left in `live`."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.live: list[tuple[Source, Any]] = []

    def frames(self, sources: Iterable[Source]) -> Generator[Frame | YoloTrtError, None, None]:
        for source in sources:
            try:
                if source.kind == "picture":
                    yield Frame(source.name, 0, source.target)
                elif source.kind == "video":
                    yield from ahead(file_frames(source))
                elif source.kind == "pipe":
                    for item in piped(source, self.stop):
                        yield from self.frames([item]) if isinstance(item, Source) else [item]
                elif may_end(source):
                    yield from self._remote(source)
                else:
                    self.live.append((source, None))
            except YoloTrtError as error:
                yield error

    def _remote(self, source: Source) -> Iterator[Frame]:
        address = url_path(source.target)
        if address.endswith(PICTURE_SUFFIXES) and address.startswith("http"):
            if (data := fetch_picture(source.target, source.name)) is None:
                self.live.append((source, None))
            else:
                yield Frame(source.name, 0, data)
            return
        capture = connect(source)
        if not capture.isOpened():
            raise unreachable(source)
        if stated_frames(capture) or address.startswith("file"):
            yield from ahead(all_frames(capture, source.name, remote=True))
        else:
            self.live.append((source, capture))
