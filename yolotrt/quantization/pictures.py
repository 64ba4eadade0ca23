"""Which of the user's pictures calibrate, and which are held out to judge the result."""

from __future__ import annotations

import hashlib
import os
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from yolotrt.errors import YoloTrtError
from yolotrt.files import sha256
from yolotrt.media import find_sources
from yolotrt.vision.pictures import Picture, Pixels, read_picture

MIN_PICTURES = 6
MAX_CALIBRATING, MAX_HELD_OUT = 64, 128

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
    seed: int = 0

    @classmethod
    def about(cls, wanted: int, pictures: Sequence[Picture], grey: bool = False) -> Views:
        """With crops enough to make about `wanted` views of too few pictures."""
        return cls(pictures, min(max(round(wanted / len(pictures)), 1), _MOST_VIEWS_EACH), grey)

    def __len__(self) -> int:
        return len(self.pictures) * self.each

    def __iter__(self) -> Iterator[Pixels]:
        chance = random.Random(self.seed)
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


def sample(given: Any) -> dict[str, Picture]:
    """A fixed, bounded choice of the pictures, by the hash of their content and in its order."""
    if isinstance(given, Iterator):
        given = [_not_pixels(item) for item in given]
    sources = find_sources(list(given) if getattr(given, "ndim", 0) == 4 else given)
    pictures = [source.target for source in sources if source.kind == "picture"]
    if not pictures:
        raise YoloTrtError(
            f"{sources[0].name if sources else 'calibration'}: holds no picture to calibrate on;"
            " give a folder, glob or list of pictures, or a saved calibration"
        )
    if len(pictures) > (most := MAX_CALIBRATING + MAX_HELD_OUT):
        pictures = random.Random(0).sample(pictures, most)
    return dict(sorted({_digest(picture): picture for picture in pictures}.items()))


def _not_pixels(item: Any) -> Any:
    if hasattr(item, "shape"):
        raise YoloTrtError("calibration reads each array several times; give a list of them")
    return item


def _digest(picture: Picture) -> str:
    if isinstance(picture, str | os.PathLike):
        return sha256(picture)
    if isinstance(picture, bytes | bytearray | memoryview):
        return hashlib.sha256(bytes(picture)).hexdigest()
    pixels = read_picture(picture)
    return hashlib.sha256(str(pixels.shape).encode() + pixels.tobytes()).hexdigest()


def distinct(pictures: Sequence[Picture]) -> list[Picture]:
    """Without the later copies of any picture, be they resized, compressed again or mirrored."""
    kept: list[Picture] = []
    seen = np.empty((0, *_THUMBNAIL), np.int16)
    for picture, pixels in zip(pictures, Views(pictures).shown("Reading"), strict=True):
        small = cv2.resize(
            read_picture(pixels, grey=True), _THUMBNAIL, interpolation=cv2.INTER_AREA
        )
        if not (np.abs(seen - small).max(axis=(1, 2)) <= _SAME_WITHIN).any():
            kept.append(picture)
            seen = np.concatenate([seen, [small, small[:, ::-1]]])
    return kept


def split(sampled: Mapping[str, Picture], grey: bool = False) -> tuple[Views, Views]:
    """The views to calibrate on, and those held out. No picture has views on both sides."""
    pictures = distinct(list(sampled.values()))
    if len(pictures) < MIN_PICTURES:
        raise YoloTrtError(
            f"int8 needs at least {MIN_PICTURES} different pictures, as half are held out to check"
            f" its accuracy, and got {len(pictures)}, counting near copies as one; give"
            " --calibration more, 200 if you can"
        )
    cut = min(len(pictures) // 2, MAX_CALIBRATING)
    return (
        Views.about(_CALIBRATING_VIEWS, pictures[:cut], grey),
        Views.about(_HELD_OUT_VIEWS, pictures[cut:], grey),
    )
