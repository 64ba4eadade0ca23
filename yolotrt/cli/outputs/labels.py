"""Saves detections as Darknet's label files, and a video's clean frames beside them."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager

from yolotrt.cli.outputs.base import THREADS, Background, Write
from yolotrt.cli.outputs.naming import Names
from yolotrt.darknet.formats.datasets import label_path
from yolotrt.darknet.formats.labels import label_text
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.files import reading, writing
from yolotrt.media import Frame
from yolotrt.media.picture_writer import picture_kind, save_picture
from yolotrt.media.source import OnError
from yolotrt.overwrite import Claims, Kind

_CLEAN_FRAME = "a clean frame"
_ANY_CONTENT = Kind("a label file", lambda _: True)


class Labels:
    """One file a frame, in `folder` or else where Darknet would put it.

    With `frames`, each frame of a video is saved as a JPEG under the same name.
    """

    def __init__(self, folder: str, frames: bool, names: Names, claims: Claims) -> None:
        self._folder, self._frames, self._names, self._claims = folder, frames, names, claims
        self._stems: dict[str, str] = {}
        self._owners: dict[str, str] = {}
        if folder:
            claims.claim_folder(folder)
        for source in names.sources if frames else ():
            if source.is_file and source.kind == "video":
                stem = self._stem(source.target, names.of_file(source.target))
                for path in glob.glob(f"{glob.escape(stem)}_{'[0-9]' * 6}.jpg"):
                    claims.check(path, picture_kind(_CLEAN_FRAME))

    @contextmanager
    def saving(self, on_error: OnError) -> Iterator[Write]:
        """A file that may not be replaced is reported, and the others are still written."""

        def write(frame: Frame, found: Detections) -> None:
            text = label_text(found).encode()
            try:
                labels, picture = self._paths(frame, text)
            except YoloTrtError as error:
                on_error(error)
                return
            if picture:
                savers.submit(_save_pair, labels, text, picture, frame, backlog=2 * THREADS)
            else:
                _save_labels(labels, text)

        with Background(THREADS, "label") as savers:
            yield write

    def _stem(self, source: str, name: str) -> str:
        beside = not self._folder and os.path.isfile(source)
        path = label_path(source) if beside else os.path.join(self._folder, name)
        return os.path.splitext(path)[0]

    def _paths(self, frame: Frame, text: bytes) -> tuple[str, str | None]:
        """Where the labels and the clean frame go, if both may be written."""
        if frame.source not in self._stems:
            self._stems[frame.source] = self._stem(frame.source, self._names.of_frame(frame))
        stem = self._stems[frame.source]
        if (owner := self._owners.setdefault(stem, frame.source)) != frame.source:
            raise YoloTrtError(f"{frame.source}: would share its labels with {owner}; rename one")
        if frame.fps is not None:
            stem += f"_{frame.index:06}"
        self._check_labels(f"{stem}.txt", text)
        if frame.fps is None or not self._frames:
            return f"{stem}.txt", None
        self._claims.check(f"{stem}.jpg", picture_kind(_CLEAN_FRAME))
        return f"{stem}.txt", f"{stem}.jpg"

    def _check_labels(self, path: str, text: bytes) -> None:
        """Label files have no room for a mark, and even an empty one may be somebody's work."""
        self._claims.check(path, _ANY_CONTENT)
        if not self._claims.overwrite and os.path.isfile(path):
            with reading(path) as file:
                if file.read(len(text) + 1) != text:
                    raise YoloTrtError(
                        f"{path}: holds other labels and was kept; replace it with --overwrite,"
                        " or name another folder with --save-labels FOLDER"
                    )


def _save_pair(labels: str, text: bytes, picture: str, frame: Frame) -> None:
    save_picture(picture, frame.image, _CLEAN_FRAME)
    _save_labels(labels, text)


def _save_labels(path: str, text: bytes) -> None:
    with writing(path) as file:
        file.write(text)
