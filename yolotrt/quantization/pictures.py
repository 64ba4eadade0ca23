"""Which of the user's pictures calibrate, and which are held out to judge the result."""

from __future__ import annotations

import hashlib
import os
import random
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image

from yolotrt.darknet.formats.data_file import DataFile, is_data_file
from yolotrt.errors import YoloTrtError
from yolotrt.files import sha256
from yolotrt.media import Reading, Source, find_sources
from yolotrt.vision.pictures import Picture, Pixels, read_picture

MIN_PICTURES = 6
MAX_CALIBRATING, MAX_HELD_OUT = 64, 128

_MOST_PICTURES = MAX_CALIBRATING + MAX_HELD_OUT
_CALIBRATING_VIEWS, _HELD_OUT_VIEWS = 24, 96
_MOST_VIEWS_EACH = 16
_SMALLEST_CROP = 0.6
_THUMBNAIL = (32, 32)
_SAME_WITHIN = 8
"""Grey levels, on thumbnails: more than resizing or JPEG changes, less than a moving object."""


@dataclass(frozen=True)
class Views:
    """Pictures, each seen whole and then as crops, every other one mirrored. None stays decoded."""

    pictures: Sequence[Picture]
    each: int = 1
    grey: bool = False

    @classmethod
    def about(cls, wanted: int, pictures: Sequence[Picture], grey: bool = False) -> Views:
        """With crops enough to make about `wanted` views of too few pictures."""
        return cls(pictures, min(max(round(wanted / len(pictures)), 1), _MOST_VIEWS_EACH), grey)

    def __len__(self) -> int:
        return len(self.pictures) * self.each

    def __iter__(self) -> Iterator[Pixels]:
        chance = random.Random(0)
        for picture in self.pictures:
            pixels = read_picture(picture, grey=self.grey)
            yield pixels
            for number in range(1, self.each):
                rows, columns = (_stretch(side, chance) for side in pixels.shape[:2])
                yield np.ascontiguousarray(pixels[rows, columns][:, :: -1 if number % 2 else 1])

    def shown(self, doing: str) -> Iterator[Pixels]:
        """The views, with a progress bar if there is a terminal."""
        from tqdm import tqdm

        yield from tqdm(self, doing, unit="picture", leave=False, disable=None)


def _stretch(side: int, chance: random.Random) -> slice:
    length = max(round(side * chance.uniform(_SMALLEST_CROP, 1)), 1)
    start = int(chance.random() * (side - length + 1))
    return slice(start, start + length)


def listed(given: Any) -> Any:
    """What `--calibration` names, in a form that can be read several times."""
    if not isinstance(given, Iterator):
        return given
    items = []
    for item in given:
        if hasattr(item, "shape"):  # the iterator may reuse it
            raise YoloTrtError("calibration reads each array several times; give a list of them")
        items.append(item)
    return items


def sample(given: Any) -> dict[str, Picture | Source]:
    """A fixed, bounded choice of the pictures and videos, by their content's hash, in its order."""
    if isinstance(given, str | os.PathLike) and is_data_file(given):
        given = DataFile(given).file("train", "valid")
    sources = find_sources(list(given) if getattr(given, "ndim", 0) == 4 else listed(given))
    usable = [source for source in sources if source.kind == "picture" or source.is_file]
    if not usable:
        raise YoloTrtError(
            f"{sources[0].name if sources else 'calibration'}: holds no picture to calibrate on;"
            " give pictures, a video file, a .data file or a saved calibration"
        )
    if len(usable) > _MOST_PICTURES:
        usable = random.Random(0).sample(usable, _MOST_PICTURES)
    found = {_digest(one.target): one if one.kind == "video" else one.target for one in usable}
    return dict(sorted(found.items()))


def _spread_frames(video: Source, most: int) -> Iterator[bytes]:
    """Frames from the whole video, as JPEGs. Any closer than a second would be near copies."""
    kept: list[bytes] = []
    spacing = 1.0
    for frame in video.frames(Reading(threading.Event())):
        if isinstance(frame, YoloTrtError):
            raise frame
        if (frame.time or 0) >= len(kept) * spacing:
            kept.append(simplejpeg.encode_jpeg(frame.image, quality=95, colorspace="BGR"))
        if len(kept) > 2 * most:  # the length is not known beforehand, so thin them out
            kept, spacing = kept[::2], 2 * spacing
    count = min(most, len(kept))
    return (kept[number * len(kept) // count] for number in range(count))


def _digest(picture: Picture) -> str:
    if isinstance(picture, str | os.PathLike):
        return sha256(picture)
    if isinstance(picture, bytes | bytearray | memoryview):
        return hashlib.sha256(bytes(picture)).hexdigest()
    pixels = read_picture(picture)
    return hashlib.sha256(str(pixels.shape).encode() + pixels.tobytes()).hexdigest()


def with_frames(sampled: Mapping[str, Picture | Source]) -> dict[str, Picture]:
    """`sampled`, with each video replaced by some of its frames."""
    pictures = {name: one for name, one in sampled.items() if not isinstance(one, Source)}
    if videos := [one for one in sampled.values() if isinstance(one, Source)]:
        each = (_MOST_PICTURES - len(pictures)) // len(videos)
        pictures |= {_digest(one): one for video in videos for one in _spread_frames(video, each)}
    return dict(sorted(pictures.items()))


def distinct(pictures: Mapping[str, Picture]) -> list[str]:
    """The keys, less those of later copies, be they resized, compressed again or mirrored."""
    kept = []
    seen = np.empty((0, *_THUMBNAIL), np.int16)
    for name, pixels in zip(pictures, Views([*pictures.values()]).shown("Reading"), strict=True):
        grey = Image.fromarray(read_picture(pixels, grey=True))
        small = np.asarray(grey.resize(_THUMBNAIL, Image.Resampling.BOX))
        if not (np.abs(seen - small).max(axis=(1, 2)) <= _SAME_WITHIN).any():
            kept.append(name)
            seen = np.concatenate([seen, [small, small[:, ::-1]]])
    return kept


def split(pictures: Sequence[Picture], grey: bool = False) -> tuple[Views, Views]:
    """The views to calibrate on, and those held out, from pictures that all differ."""
    if len(pictures) < MIN_PICTURES:
        raise YoloTrtError(
            f"int8 needs at least {MIN_PICTURES} different pictures, as half are held out to check"
            f" its accuracy, and got {len(pictures)}, counting near copies as one; give"
            " --calibration more, 200 if you can"
        )
    half = min(len(pictures) // 2, MAX_CALIBRATING)
    return (
        Views.about(_CALIBRATING_VIEWS, pictures[:half], grey),
        Views.about(_HELD_OUT_VIEWS, pictures[half:], grey),
    )
