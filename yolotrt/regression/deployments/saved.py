"""A pipeline that is known only by the results that it saved."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath, PureWindowsPath

import numpy as np

from yolotrt.darknet.formats.datasets import coco_image_id
from yolotrt.darknet.spec import Spec
from yolotrt.errors import YoloTrtError
from yolotrt.media.urls import without_secrets
from yolotrt.regression.deployments.base import Deployment, NoResult, Result
from yolotrt.regression.deployments.label_folder import read_label_files
from yolotrt.regression.golden import Golden, GoldenPicture, Row, Tolerance, detections_from
from yolotrt.regression.imported import Entry, Output, read_output
from yolotrt.regression.verdict import Check
from yolotrt.text import counted

_FORMAT_NAMES = {"out": "Darknet's -out", "ext_output": "Darknet's -ext_output"}


def read_results(path: Path, names: tuple[str, ...]) -> Output:
    """A file or a folder in any of the formats."""
    if not path.is_dir() and (output := read_output(path, names)).source != "ext_output":
        return output
    if path.is_dir() or (not output.entries and path.suffix.lower() == ".txt"):
        return read_label_files(path, names)
    if not output.entries:
        raise YoloTrtError(
            f"{path}: holds no results; give JSON lines, Darknet's -out JSON, COCO results, or a"
            " folder of label or KITTI files"
        )
    return output


def as_result(
    output: Output, rows: list[Row], names: tuple[str, ...], width: int, height: int
) -> Result:
    """An entry's rows in pixels of a picture of this size."""
    found = detections_from(rows, (*names, *output.unknown_names), width, height)
    rounding = output.rounding
    if output.relative:
        found.xyxy *= np.array([width, height] * 2, np.float32)
        rounding = Tolerance(rounding.score, rounding.pixels * max(width, height))
    return Result(found, rounding=rounding, lowest_conf=output.lowest_conf)


def misnamed(called: frozenset[tuple[int, str]], names: tuple[str, ...]) -> str | None:
    """Says so if a class number came with the name of another class, as from a shifted list."""
    numbered = names == tuple(map(str, range(len(names))))
    for number, name in sorted(called) if not numbered else ():
        if name in names and 0 <= number < len(names) and name != names[number]:
            return f"class {number} is called {name!r}, and should be {names[number]!r}"
    return None


class SavedResults(Deployment):
    """`names` are the class names that the results use."""

    output: Output

    def __init__(
        self, golden: Golden, spec: Spec | None, path: Path, names: tuple[str, ...]
    ) -> None:
        self.golden, self.spec, self._path, self._names = golden, spec, path, names
        self.output = read_results(path, names)
        paths = list(dict.fromkeys(picture.path for picture in golden.pictures))
        self._paired, self._how = pair_by_name(self.output, paths, path), "file name"
        if not self._paired:
            first, by_frame = _by_frame(self.output, len(golden.pictures))
            for index, picture in enumerate(golden.pictures):
                self._paired.setdefault(picture.path, []).extend(by_frame.get(index, ()))
            self._how = "order" if first is None else f"frame number, counted from {first}"

    def results(self, picture: GoldenPicture) -> list[Result]:
        entries, size = self._paired.get(picture.path), picture.detections
        if not entries and self.output.lists_empty:
            raise NoResult(f"absent from {self._path}", f"is absent from {self._path}")
        results = [
            as_result(self.output, entry.rows, self._names, size.width, size.height)
            for entry in entries or [Entry(None, None, [])]
        ]
        note = f"is not in {self._path}, which in this format means that nothing was detected"
        return results if entries else [replace(results[0], notes=(note,))]

    def check(self) -> Check:
        output = self.output
        kind = _FORMAT_NAMES.get(output.source, output.source)
        notes = [f"{self._path} is in {kind} format, and is paired with pictures by {self._how}"]
        used = {id(entry) for entries in self._paired.values() for entry in entries}
        if unused := [entry for entry in output.entries if id(entry) not in used]:
            notes.append(
                f"not checked: the results for {counted(len(unused), 'picture')} that the golden"
                f" file lacks, such as {_described(unused[0])}"
            )
        problem = misnamed(output.called, self._names)
        if output.entries and not used:
            problem = (
                f"{self._path} has results for none of the golden file's pictures, by file name or"
                " frame number"
            )
        return Check("results", problem=problem, notes=tuple(notes))


def pair_by_name(output: Output, pictures: Sequence[Path], where: Path) -> dict[Path, list[Entry]]:
    """Each picture's entries. Of pictures with one name, an entry's folders choose."""
    by_name: dict[str, list[Path]] = {}
    for picture in pictures:
        names = {picture.name, picture.stem}
        if output.source == "COCO":
            names.add(str(coco_image_id(picture.name)))
        for name in names:
            by_name.setdefault(name, []).append(picture)
    paired: dict[Path, list[Entry]] = {}
    for entry in output.entries:
        written = PureWindowsPath("" if entry.name is None else str(entry.name))
        # A name with a backslash in it is a whole name on Linux, and a path on Windows.
        namesakes = by_name.get(PurePath(str(entry.name)).name) or by_name.get(written.name, [])
        shared = [_shared_folders(written, picture) for picture in namesakes]
        most = max(shared, default=0)
        best = [path for path, count in zip(namesakes, shared, strict=True) if count == most]
        if len(best) > 1:
            raise YoloTrtError(
                f"{where}: {_described(entry)} may stand for {best[0]} or for {best[1]}; give the"
                " pictures names that differ, or their folders too in the results"
            )
        for picture in best:
            paired.setdefault(picture, []).append(entry)
    return paired


def _shared_folders(written: PurePath, picture: Path) -> int:
    pairs = list(zip(written.parts[-2::-1], picture.parts[-2::-1], strict=False))
    return next((count for count, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))


def _by_frame(output: Output, pictures: int) -> tuple[int | None, dict[int, list[Entry]]]:
    """The first frame's number, or None if the order serves, and the entries by picture index."""
    entries, numbers = output.entries, {entry.frame for entry in output.entries}
    # Stills that are sent one at a time are all frame 0. With one absent, the order would mislead.
    if output.lists_empty and len(numbers) == 1 and len(entries) == pictures > 1:
        return None, {index: [entry] for index, entry in enumerate(entries)}
    first = output.first_frame
    if first is None:
        from_one = output.source == "COCO" or pictures in numbers
        first = int(from_one and 0 not in numbers)
    by_frame: dict[int, list[Entry]] = {}
    for index, entry in enumerate(entries):
        if entry.frame is not None:
            by_frame.setdefault(entry.frame - first, []).append(entry)
        elif len(entries) == 1 == pictures and entry.name is None:
            by_frame[index] = [entry]
    return first, by_frame


def _described(entry: Entry) -> str:
    if entry.name is None:
        return f"frame {entry.frame}"
    return repr(PureWindowsPath(without_secrets(str(entry.name))).name[:80])
