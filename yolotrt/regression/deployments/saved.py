"""A pipeline that is known only by the results that it saved."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from yolotrt.darknet.spec import Spec
from yolotrt.regression.deployments.base import Deployment, NoResult, Result
from yolotrt.regression.formats import read_results
from yolotrt.regression.formats.output import Entry, Output
from yolotrt.regression.formats.pairing import describe_entry, pair_by_frame, pair_by_name
from yolotrt.regression.golden import Golden, GoldenPicture, Row, Tolerance, detections_from
from yolotrt.regression.verdict import Check
from yolotrt.text import counted

_FORMAT_NAMES = {"out": "Darknet's -out", "ext_output": "Darknet's -ext_output"}


def as_result(
    output: Output, rows: list[Row], names: tuple[str, ...], width: int, height: int
) -> Result:
    """An entry's rows in pixels of a picture of this size."""
    found = detections_from(rows, (*names, *output.unknown_names), width, height)
    rounding = output.rounding
    if output.relative:
        found.xyxy *= np.array([width, height] * 2, np.float32)
        rounding = Tolerance(rounding.score, rounding.pixels * max(width, height))
    return Result(found, rounding=rounding, lowest_conf=output.lowest_conf, output=output)


def misnamed(named_classes: frozenset[tuple[int, str]], names: tuple[str, ...]) -> str | None:
    """Says so if a class number came with the name of another class, as from a shifted list."""
    numbered = names == tuple(map(str, range(len(names))))
    for number, name in sorted(named_classes) if not numbered else ():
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
            first, by_frame = pair_by_frame(self.output, len(golden.pictures))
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
                f" file lacks, such as {describe_entry(unused[0])}"
            )
        problem = misnamed(output.named_classes, self._names)
        if output.entries and not used:
            problem = (
                f"{self._path} has results for none of the golden file's pictures, by file name or"
                " frame number"
            )
        return Check("results", problem=problem, notes=tuple(notes))
