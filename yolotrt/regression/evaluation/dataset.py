"""Labelled pictures, whatever files they came from."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError


class Label(NamedTuple):
    class_id: int
    left: float
    top: float
    width: float
    height: float
    area: float | None = None
    """That of the object's outline, where it is known. COCO sorts objects into sizes by it."""
    crowd: bool = False
    difficult: bool = False
    """As in Pascal VOC: it need not be found, and finding it does not lower AP."""

    @property
    def counts(self) -> bool:
        """Whether it is an object to find. Darknet's own COCO labels leave crowds out too."""
        return not (self.crowd or self.difficult)


@dataclass(frozen=True)
class Sample:
    picture: Path
    labels: list[Label]
    relative: bool = False
    """Whether the labels are fractions of the picture's sides, and not pixels."""
    size: tuple[int, int] | None = None
    """The width and height that the labels were made for, where their file says."""

    def in_pixels(self, width: int, height: int) -> list[Label]:
        if self.size not in (None, (width, height)):
            raise YoloTrtError(
                "{}: is {}x{} (after any EXIF rotation), but its labels are for {}x{}; use the"
                " picture that was labelled".format(self.picture, width, height, *self.size or ())
            )
        if not self.relative:
            return self.labels
        return [
            one._replace(
                left=one.left * width,
                top=one.top * height,
                width=one.width * width,
                height=one.height * height,
            )
            for one in self.labels
        ]


@dataclass(frozen=True)
class Dataset:
    """Pictures, and their labels under the model's class numbers."""

    samples: list[Sample]
    names: tuple[str, ...]
    origin: str | None
    """Where the labels come from, in a few words. None if there are no labels."""
    files: tuple[Path, ...] = ()
    """The files other than pictures that it was read from."""


def as_labels(found: Detections) -> list[Label]:
    return [
        Label(class_id, left, top, right - left, bottom - top)
        for class_id, (left, top, right, bottom) in zip(
            found.class_id.tolist(), found.xyxy.tolist(), strict=True
        )
    ]


def as_detections(labels: list[Label], like: Detections) -> Detections:
    rows = np.array([label[:5] for label in labels], np.float64).reshape(-1, 5)
    rows[:, 3:] += rows[:, 1:3]
    scores = np.ones(len(rows))
    return Detections(rows[:, 1:], scores, rows[:, 0], like.names, like.width, like.height)
