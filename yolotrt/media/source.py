"""What the sources are made of, and what they give."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from yolotrt.errors import YoloTrtError
from yolotrt.vision.pictures import Picture, Pixels, read_picture

OnError = Callable[[YoloTrtError], None]
"""Takes the error of a bad source. If it returns, the other sources are still processed."""

STDIN = "-"


def reraise(error: YoloTrtError) -> NoReturn:
    raise error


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

    @property
    def image(self) -> Pixels:
        """The BGR pixels. Those of a picture file are decoded again each time."""
        if self.picture is None:
            raise YoloTrtError(f"{self!r} has no pixels; scan without images=False")
        return read_picture(self.picture)

    def __repr__(self) -> str:
        return f"Frame({self.source!r}, {self.index})"
