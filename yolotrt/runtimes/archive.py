"""Checksummed files of named parts: cache entries, and what `build` writes."""

from __future__ import annotations

import json
import os
import zipfile
from typing import Any

from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, reading, writing
from yolotrt.runtimes.base import Parts

_MANIFEST = "yolotrt.json"


def is_archive(path: PathLike) -> bool:
    if not isinstance(path, str | os.PathLike) or not os.path.isfile(path):
        return False
    with reading(path) as file:
        return file.read(4) == b"PK\x03\x04"


def write_archive(path: PathLike, manifest: dict[str, Any], parts: Parts) -> None:
    with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps({**manifest, "parts": list(parts)}, indent=1))
        for name, data in parts.items():
            archive.writestr(name, data)


def read_archive(path: PathLike, *, parts: bool = True) -> tuple[dict[str, Any], Parts]:
    with reading(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(archive.read(_MANIFEST))
                names = manifest.pop("parts") if parts else []
                return manifest, {name: archive.read(name) for name in names}
        except Exception as error:  # damage shows as errors of many kinds
            raise YoloTrtError(
                f"{path}: is damaged, or was not written by `build` ({error}); build it again"
            ) from error
