"""Saves detections as Darknet's label files."""

from __future__ import annotations

import os

from yolotrt.cli.outputs.darknet import label_text
from yolotrt.cli.outputs.naming import Inputs
from yolotrt.darknet.formats.datasets import label_path
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.files import reading, writing
from yolotrt.media import Frame
from yolotrt.media.source import OnError


class Labels:
    """One file a frame, in `folder` or else where Darknet would put it."""

    def __init__(self, folder: str, inputs: Inputs, overwrite: bool, on_error: OnError) -> None:
        self._folder, self._inputs = folder, inputs
        self._overwrite, self._on_error = overwrite, on_error
        self._names: dict[str, str] = {}
        self._owners: dict[str, str] = {}

    def write(self, frame: Frame, found: Detections) -> None:
        path, text = self._path(frame), label_text(found).encode()
        try:
            self._check(path, frame, text)
        except YoloTrtError as error:
            self._on_error(error)
            return
        with writing(path) as file:
            file.write(text)

    def _path(self, frame: Frame) -> str:
        if frame.source not in self._names:
            if not self._folder and os.path.isfile(frame.source):
                path = label_path(frame.source)
            else:
                path = os.path.join(self._folder, self._inputs.name(frame))
            self._names[frame.source] = os.path.splitext(path)[0]
        number = "" if frame.fps is None else f"_{frame.index:06}"
        return f"{self._names[frame.source]}{number}.txt"

    def _check(self, path: str, frame: Frame, text: bytes) -> None:
        owner = self._owners.setdefault(self._names[frame.source], frame.source)
        if owner != frame.source:
            raise YoloTrtError(f"{frame.source}: would share its labels with {owner}; rename one")
        self._inputs.protect(path)
        # Label files that are there already may be somebody's own work.
        if not self._overwrite and os.path.lexists(path):
            with reading(path) as file:
                if file.read(len(text) + 1) != text:
                    raise YoloTrtError(
                        f"{path}: holds other labels and was kept; replace it with --overwrite,"
                        " or name another folder with --save-labels FOLDER"
                    )
