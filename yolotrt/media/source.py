"""What the sources are made of, and what they give."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from yolotrt.errors import YoloTrtError
from yolotrt.vision.pictures import Picture, Pixels, read_picture

OnError = Callable[[YoloTrtError], None]
"""Takes the error of a bad source. If it returns, the other sources are still processed."""

STDIN = "-"


def reraise(error: YoloTrtError) -> NoReturn:
    raise error


@dataclass(frozen=True, slots=True)
class Reading:
    """How sources are to be read."""

    stop: threading.Event
    """Once it is set, a source that is waiting ends."""
    gpu: int | None = None
    """The GPU that may decode video and keep the frames."""
    reconnect: float = math.inf
    """Seconds for which a live source may be lost."""
    several: bool = False
    """Whether several live sources run, so that one that is down at first is tried again."""


@dataclass(frozen=True, slots=True, repr=False)
class Source:
    """One picture, video, pipe, camera or URL."""

    kind: Literal["picture", "video", "pipe", "camera", "url"]
    name: str
    """For people and results: the path as it was given, or the URL without its secrets."""
    target: Any
    """What is opened: a path, bytes, an array, a camera's number or the whole URL."""

    @property
    def is_file(self) -> bool:
        return self.kind in ("picture", "video") and isinstance(self.target, str)

    def is_live(self) -> bool:
        return self.kind in ("camera", "url") and not str(self.target).endswith((".jpg", ".mp4"))

    def expected_frames(self) -> int | None:
        """How many frames it holds, about, or None if that is not quick to tell."""
        from yolotrt.media.video import estimate_frames

        if self.kind == "video":
            return estimate_frames(self.target)
        return 1 if self.kind == "picture" else None

    def frames(self, reading: Reading) -> Iterator[Frame | YoloTrtError]:
        """Its frames. An error that ends the source is raised, and any other is yielded."""
        from yolotrt.media import live, piped, urls, video

        if self.kind == "picture":
            yield Frame(self.name, 0, self.target)
        elif self.kind == "video":
            yield from video.file_frames(self)
        elif self.kind == "pipe":
            for item in piped.piped(self, reading.stop):
                yield from item.frames(reading) if isinstance(item, Source) else [item]
        elif self.is_live():
            yield from live.live_frames([(self, None)], reraise, reading.reconnect)
        elif self.target.endswith(".jpg"):
            yield Frame(self.name, 0, urls.fetch_picture(self.target, self.name))
        else:
            yield from video.all_frames(live.connect(self), self.name, remote=True)

    def __repr__(self) -> str:
        return f"Source({self.kind}, {self.name!r})"


@dataclass(slots=True, repr=False)
class Frame:
    """One picture, or one frame of a video."""

    source: str
    """The path as it was given, or the URL without its secrets."""
    index: int
    """From 0. A still picture's is 0, and a live source's skips the frames that were dropped."""
    picture: Picture | None
    fps: float | None = None
    """The video's frame rate, or None for a still picture."""
    live: bool = False
    time: float | None = None
    """Seconds from the video's first frame, by its timestamps, or None for a still picture."""
    received: float | None = None
    """The Unix time at which a live frame arrived, or None for any other."""

    @property
    def image(self) -> Pixels:
        """The BGR pixels. Those of a picture file are decoded again each time."""
        if self.picture is None:
            raise YoloTrtError(f"{self!r} has no pixels; scan without images=False")
        return read_picture(self.picture)

    def __repr__(self) -> str:
        return f"Frame({self.source!r}, {self.index})"
