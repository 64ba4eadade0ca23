"""What every source has in common, and the frames that it gives."""

from __future__ import annotations

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NoReturn

from yolotrt.errors import YoloTrtError
from yolotrt.media.nvdec import GpuDecoders
from yolotrt.vision.pictures import Picture, Pixels, read_picture

OnError = Callable[[YoloTrtError], None]
"""Takes the error of a bad source. If it returns, the other sources are still processed."""

STDIN = "-"


def spoken(name: str) -> str:
    """What messages call the source of this name."""
    return "standard input" if name == STDIN else name


def reraise(error: YoloTrtError) -> NoReturn:
    raise error


@dataclass(frozen=True, slots=True)
class Reading:
    """How sources are to be read."""

    stop: threading.Event
    """Once it is set, a source that is waiting ends."""
    gpu: GpuDecoders | None = None
    """Those of the GPU that may decode video and keep the frames."""
    reconnect: float = math.inf
    """Seconds for which a live source may be lost."""
    several: bool = False
    """Whether several live sources run, so that one that is down at first is tried again."""


@dataclass(repr=False)
class Source(ABC):
    """Something that gives frames. Each kind of source is a subclass."""

    kind: ClassVar[Literal["picture", "video", "pipe", "camera", "url"]]
    name: str
    """For people and results: the path as it was given, or the URL without its secrets."""
    target: Any
    """What is opened: a path, bytes, an array, a camera's number or the whole URL."""

    @property
    def is_file(self) -> bool:
        return self.kind in ("picture", "video") and isinstance(self.target, str)

    def is_live(self) -> bool:
        """Whether it has no end, and frames may be dropped to keep up with it."""
        return False

    def expected_frames(self) -> int | None:
        """About how many frames it holds, or None if that is not quick to tell."""
        return None

    @abstractmethod
    def frames(self, reading: Reading) -> Iterator[Frame | YoloTrtError]:
        """Its frames. An error that ends the source is raised, and any other is yielded."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class PictureSource(Source):
    """A still picture: a file, encoded bytes or an array. The pipeline decodes it."""

    kind = "picture"

    def expected_frames(self) -> int:
        return 1

    def frames(self, reading: Reading) -> Iterator[Frame]:
        yield Frame(self.name, 0, self.target)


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
    description: str = field(default="", init=False)
    """For the command line: the frame's results as text, if that was made ahead."""

    @property
    def image(self) -> Pixels:
        """The BGR pixels. Those of a picture file are decoded again each time."""
        if self.picture is None:
            raise YoloTrtError(f"{self!r} has no pixels; scan without images=False")
        return read_picture(self.picture)

    def __repr__(self) -> str:
        return f"Frame({self.source!r}, {self.index})"
