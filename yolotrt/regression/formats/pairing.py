"""Works out which picture each entry of saved results is for."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path, PurePath, PureWindowsPath

from yolotrt.darknet.formats.datasets import coco_image_id
from yolotrt.errors import YoloTrtError
from yolotrt.media.urls import without_secrets
from yolotrt.regression.formats.output import Entry, Output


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
                f"{where}: {describe_entry(entry)} may stand for {best[0]} or for {best[1]};"
                " give the pictures names that differ, or their folders too in the results"
            )
        for picture in best:
            paired.setdefault(picture, []).append(entry)
    return paired


def _shared_folders(written: PurePath, picture: Path) -> int:
    pairs = list(zip(written.parts[-2::-1], picture.parts[-2::-1], strict=False))
    return next((count for count, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))


def pair_by_frame(output: Output, pictures: int) -> tuple[int | None, dict[int, list[Entry]]]:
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


def describe_entry(entry: Entry) -> str:
    if entry.name is None:
        return f"frame {entry.frame}"
    return repr(PureWindowsPath(without_secrets(str(entry.name))).name[:80])
