"""Reads back what a run has saved, and fills its disk."""

from pathlib import Path

import av
import pytest

from tests.apps.media import files_in


def contents():
    return {name: Path(name).read_bytes() for name in files_in(".")}


def times_of(path):
    """The time of each frame. A damaged video raises."""
    with av.open(str(path)) as video:
        return [frame.time for frame in video.decode(video=0)]


def little_room(size):
    """A `preexec_fn` after which no file can grow beyond this size."""
    resource = pytest.importorskip("resource")
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
