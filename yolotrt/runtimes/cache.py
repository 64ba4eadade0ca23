"""Compiled things, kept under the hash of everything that they were made from."""

from __future__ import annotations

import fcntl
import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from yolotrt.errors import YoloTrtError
from yolotrt.files import cache_dir
from yolotrt.runtimes.archive import read_archive, write_archive
from yolotrt.runtimes.base import Parts

Key = dict[str, Any]
"""JSON values, among them the `kind` of thing."""

log = logging.getLogger("yolotrt")


def folder() -> Path:
    return cache_dir() / "engines"


def _path(key: Key) -> Path:
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
    return folder() / f"{key['kind']}-{digest[:32]}.zip"


def load(key: Key) -> Parts | None:
    """Nothing if the entry is absent or damaged."""
    path = _path(key)
    with suppress(YoloTrtError):
        manifest, parts = read_archive(path)
        if manifest.get("key") == json.loads(json.dumps(key)):
            return parts
    return None


def store(key: Key, parts: Parts, label: str) -> None:
    try:
        write_archive(_path(key), {"label": label, "key": key}, parts)
    except YoloTrtError as error:
        log.warning("Going on without caching: %s", error)


def cached(key: Key, label: str, make: Callable[[], Parts]) -> Parts:
    """The entry, made first if need be. Of several processes, one makes it and the rest wait."""
    parts = load(key)
    if parts is None:
        with _locked(_path(key).with_suffix(".lock"), label):
            parts = load(key)
            if parts is None:
                parts = make()
                store(key, parts, label)
    return parts


@contextmanager
def _locked(path: Path, label: str) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # the lock only saves work: entries are written atomically
            path.parent.mkdir(mode=0o700, exist_ok=True)
            file = stack.enter_context(open(path, "wb"))
            stack.callback(path.unlink, missing_ok=True)
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                log.info("Waiting for another process to build %s", label)
                fcntl.flock(file, fcntl.LOCK_EX)
        yield


class Entry(NamedTuple):
    path: Path
    size: int
    label: str


def entries() -> list[Entry]:
    """Every file in the engine cache."""
    found = []
    for path in sorted(folder().glob("*")):
        label = "unfinished or damaged"
        with suppress(YoloTrtError):
            label = read_archive(path, parts=False)[0].get("label", label)
        with suppress(FileNotFoundError):
            found.append(Entry(path, path.stat().st_size, label))
    return found


def summary(found: list[Entry]) -> str:
    return f"{len(found)} files, {sum(entry.size for entry in found) / 1e6:.1f} MB, in {folder()}"
