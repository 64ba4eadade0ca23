"""Reads back what a run has saved, and fills its disk."""

from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import av
import pytest

from tests.apps.media import files_in


def contents():
    return {name: Path(name).read_bytes() for name in files_in(".")}


def times_of(path):
    """The time of each frame. A damaged video raises."""
    with av.open(str(path)) as video:
        return [frame.time for frame in video.decode(video=0)]


@contextmanager
def little_room(size):
    """In the block, this process can make no file larger than this."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Python would save a module's bytecode cut short, and fail on it from then on.
    with mock.patch("sys.dont_write_bytecode", True):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
