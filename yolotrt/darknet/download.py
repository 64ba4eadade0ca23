"""Downloads a file of known size and hash, with mirrors and resume."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import requests
from filelock import FileLock, Timeout
from tqdm import tqdm

from yolotrt import files
from yolotrt.errors import YoloTrtError

TIMEOUT = (10.0, 30.0)
"""Seconds allowed for connecting, and for silence once connected."""

_BLOCK = 1 << 16
_log = logging.getLogger("yolotrt")


class _BadMirror(Exception):
    """This address does not give the file. The message says why."""


def download(urls: Sequence[str], target: Path, size: int, sha256: str) -> None:
    """Unless `target` exists, fetch it from the first address that gives this size and hash.

    The bytes gather in `target.part`, which outlives a failure so that the next call resumes,
    and takes the target's name only once its hash is right.
    """
    part = target.with_name(f"{target.name}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(target):
            if target.exists():  # another process got there first
                return
            try:
                with open(part, "ab") as file:
                    _fill(file, urls, size, sha256)
                    os.fsync(file.fileno())
                os.replace(part, target)
            finally:
                if part.exists() and not part.stat().st_size:
                    part.unlink()
    except OSError as error:
        raise YoloTrtError(f"{part} cannot be written: {error.strerror or error}") from error


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    """Wait until no other process is downloading this file."""
    lock = FileLock(f"{target}.lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        _log.info("waiting for another download of %s", target.name)
        held = lock.acquire()
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows, filelock removes it
                os.unlink(lock.lock_file)


def _length(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def _fill(file: BinaryIO, urls: Sequence[str], size: int, sha256: str) -> None:
    failures = []
    for url in urls:
        try:
            resumed = _length(file) > 0
            if _complete(file, url, size, sha256):
                return
            # The fault may lie in the bytes that came before, so the address gets a clean start.
            if resumed and _complete(file, url, size, sha256):
                return
            raise _BadMirror("sent a file with the wrong SHA-256")
        except _BadMirror as failure:
            failures.append(f"{url} {failure}")
    raise YoloTrtError("; ".join(failures))


def _complete(file: BinaryIO, url: str, size: int, sha256: str) -> bool:
    """Bring the file to its full size. If its hash is then wrong, empty it and return False."""
    while (before := _length(file)) < size:
        try:
            _append(file, url, size)
            cause = "stopped before the end of the file"
        except requests.RequestException as error:
            cause = _cause(error)
        finally:
            file.flush()
        if _length(file) <= before:  # an address is asked again for as long as it brings more
            raise _BadMirror(cause)
    if files.sha256(file.name) == sha256:
        return True
    file.truncate(0)
    return False


def _append(file: BinaryIO, url: str, size: int) -> None:
    """Add to the file what one request brings."""
    start = _length(file)
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={start}-"} if start else {})}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        if response.status_code not in (200, 206):
            raise _BadMirror(f"answered HTTP {response.status_code}")
        if "html" in response.headers.get("Content-Type", "").lower():
            raise _BadMirror("sent an HTML page in place of the file")
        if response.status_code == 200:  # the whole file, even if only the rest was asked for
            start = 0
        length = response.headers.get("Content-Length", "")
        if length.isdecimal() and int(length) != size - start:
            raise _BadMirror(f"offered {int(length):,} bytes where {size - start:,} are expected")
        file.truncate(start)
        _log.info("downloading %s (%.0f MB)", url, size / 1e6)
        with tqdm(total=size, initial=start, unit="B", unit_scale=True, disable=None) as bar:
            for block in response.iter_content(_BLOCK):
                start += len(block)
                if start > size:
                    file.truncate(0)
                    raise _BadMirror(f"sent more than the {size:,} bytes expected")
                file.write(block)
                bar.update(len(block))


def _cause(error: requests.RequestException) -> str:
    """A few words for a failure. The full text is long, and can hold a proxy's password."""
    if isinstance(error, requests.Timeout):
        return "timed out"
    if isinstance(error, requests.exceptions.SSLError):
        return "failed the TLS check"
    if isinstance(error, requests.exceptions.ProxyError):
        return "cannot be reached through the proxy"
    if isinstance(error, requests.ConnectionError):
        # One that has no request is how requests reports a timeout in the middle of the body.
        return "timed out" if error.request is None else "cannot be reached"
    return "broke off before the end of the file"
