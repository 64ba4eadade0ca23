"""Chooses and claims the files that `--save` writes."""

from __future__ import annotations

import logging
import os
from itertools import count

from yolotrt.cli.outputs.naming import Names
from yolotrt.errors import YoloTrtError
from yolotrt.files import blaming
from yolotrt.media import Frame, picture_writer, video_writer
from yolotrt.media.listing import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from yolotrt.overwrite import Claims, Kind, path_key

log = logging.getLogger("yolotrt")


class Destination:
    """The path that `--save` names: one file, or a folder that mirrors the inputs' folders.

    Making one checks every path that can be known before the run.
    """

    def __init__(self, path: str, names: Names, claims: Claims) -> None:
        self._path, self._names, self._claims = path, names, claims
        self.sources = names.sources
        self._taken: set[str] = set()
        self._postponed: dict[str, str] = {}
        self.saved: list[str] = []
        """The files that were written."""
        named = path.lower().endswith((*PICTURE_SUFFIXES, *VIDEO_SUFFIXES))
        self._is_file = named and not os.path.isdir(path)
        vacant = claims.is_vacant(path)
        if not self._is_file:
            claims.claim_folder(path)
        elif len(names.sources) > 1:
            raise self._too_many()
        else:
            claims.check(path, _kind(path.lower().endswith(video_writer.SUFFIXES)))
        if self._is_file or not vacant:
            for source in names.sources:
                if source.is_file:
                    video = source.kind == "video"
                    wanted = self._wanted(names.of_file(source.target), video)
                    claims.check(self._take(wanted), _kind(video))
            self._taken.clear()

    def claim(self, frame: Frame) -> str:
        """A path for the picture or video that starts with this frame."""
        if self._is_file and self._taken:
            raise self._too_many()
        video = frame.fps is not None
        path = self._take(self._wanted(self._names.of_frame(frame), video))
        # A list that is still coming through a pipe may yet name the earlier output as an input.
        if self._names.open_ended and os.path.isfile(frame.source) and os.path.isfile(path):
            self._claims.check(final := path, _kind(video))
            while os.path.lexists(path):
                path = self._take(final)
            self._postponed[path] = final
        self._claims.claim(path, _kind(video))
        return path

    def finish(self) -> None:
        """Replace the earlier outputs that did not turn out to be inputs, and tell the user."""
        for at, path in enumerate(self.saved):
            if (final := self._postponed.get(path)) and not self._claims.is_input(final):
                with blaming(final):
                    os.replace(path, final)
                self.saved[at] = final
        if len(self.saved) == 1:
            log.info("saved %s", *self.saved)
        elif self.saved:
            log.info("saved %d files in %s", len(self.saved), self._path)

    def _wanted(self, name: str, video: bool) -> str:
        suffixes = video_writer.SUFFIXES if video else picture_writer.SUFFIXES
        if self._is_file:
            if not self._path.lower().endswith(suffixes):
                raise YoloTrtError(
                    f"{self._path}: a {'video' if video else 'picture'} is saved as"
                    f" {', '.join(suffixes)}; give --save such a name, or a folder"
                )
            return self._path
        if not name.lower().endswith(".mp4" if video else suffixes):
            name = os.path.splitext(name)[0] + suffixes[0]
        return os.path.join(self._path, name)

    def _take(self, path: str) -> str:
        """The path, or if this run has used it, the next with -2, -3 and so on."""
        (stem, suffix), numbers = os.path.splitext(path), count(2)
        while (key := path_key(path)) in self._taken:
            path = f"{stem}-{next(numbers)}{suffix}"
        self._taken.add(key)
        return path

    def _too_many(self) -> YoloTrtError:
        return YoloTrtError(f"{self._path}: cannot hold several sources; give --save a folder")


def _kind(video: bool) -> Kind:
    return video_writer.VIDEO if video else picture_writer.picture_kind()
