"""Compiled things, kept under the hash of everything that they were made from."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from yolotrt.darknet.model import Model
from yolotrt.errors import YoloTrtError
from yolotrt.files import cache_dir
from yolotrt.runtimes.archive import read_archive, write_archive
from yolotrt.runtimes.base import Parts

Key = dict[str, Any]
"""JSON values, among them the `kind` of thing."""

log = logging.getLogger("yolotrt")


def folder() -> Path:
    return cache_dir() / "engines"


@cache
def source_digest(*patterns: str) -> str:
    """A hash of these files of the package, for the key of what their code makes."""
    root, digest = Path(__file__).parent.parent, hashlib.sha256()
    for pattern in patterns:
        for path in sorted(root.glob(pattern), key=Path.as_posix):
            # It is read as text, since Git may alter line ends.
            digest.update(path.read_text("utf-8").encode())
    return digest.hexdigest()[:12]


def model_key(model: Model) -> Key:
    """All that decides a model's numbers."""
    return {
        "cfg": model.cfg_sha256,
        "weights": model.weights_sha256,
        "size": (model.spec.width, model.spec.height),
        "darknet": model.spec.darknet,
    }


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
    from filelock import FileLock, Timeout

    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # the lock only saves work: writes are atomic
            path.parent.mkdir(mode=0o700, exist_ok=True)
            lock = FileLock(path)
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                log.info("Waiting for another process to build %s", label)
                stack.enter_context(lock.acquire())
        yield


class Entry(NamedTuple):
    path: Path
    size: int
    label: str


def entries() -> list[Entry]:
    """Every file in the engine cache but the locks, which are empty and may be held."""
    found = []
    for path in sorted(path for path in folder().glob("*") if path.suffix != ".lock"):
        label = "unfinished or damaged"
        with suppress(YoloTrtError):
            label = read_archive(path, parts=False)[0].get("label", label)
        with suppress(FileNotFoundError):
            found.append(Entry(path, path.stat().st_size, label))
    return found


def summary(found: list[Entry]) -> str:
    return f"{len(found)} files, {sum(entry.size for entry in found) / 1e6:.1f} MB, in {folder()}"
