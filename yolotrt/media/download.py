"""Fetches what FFmpeg cannot read from a server by itself, such as a picture's own bytes."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from yolotrt.errors import YoloTrtError
from yolotrt.media.piped import ByteStream
from yolotrt.media.source import Frame, Reading

TIMEOUT = 10.0
"""Seconds without an answer after which a connection counts as lost."""
REMEDY = "check the address and the login, and that the server is running"

_BLOCK = 1 << 14
"""A read that fails loses what it had got."""


def downloaded_frames(url: str, name: str, reading: Reading) -> Iterator[Frame]:
    """The errors of requests and urllib3 can quote the URL, so none is shown or chained."""
    import requests
    import urllib3

    errors, failure = (OSError, ValueError, urllib3.exceptions.HTTPError), None
    try:
        with _muted("urllib3.connection"), _muted("urllib3.connectionpool"):
            response = requests.get(url, stream=True, timeout=TIMEOUT)
    except errors as error:
        failure = type(error).__name__
    if failure:
        raise YoloTrtError(f"{name}: cannot be fetched ({failure}); {REMEDY}")

    def read(size: int) -> bytes:
        try:
            return bytes(response.raw.read(min(size, _BLOCK), decode_content=True))
        except errors:
            raise OSError(0, "the download broke off") from None

    with response:
        if not response.ok:
            raise YoloTrtError(f"{name}: the server answered {response.status_code}; {REMEDY}")
        response.raw.enforce_content_length = True  # the default only since urllib3 2
        yield from ByteStream(read, name).frames(reading)


@contextmanager
def _muted(logger_name: str) -> Iterator[None]:
    """Drop what this thread sends to a logger, whose messages quote the URL."""
    logger, thread = logging.getLogger(logger_name), threading.get_ident()

    def is_from_another_thread(_: logging.LogRecord) -> bool:
        return threading.get_ident() != thread

    logger.addFilter(is_from_another_thread)
    try:
        yield
    finally:
        logger.removeFilter(is_from_another_thread)
