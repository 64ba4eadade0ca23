"""What a difference between two pipelines is put down to."""

from __future__ import annotations

from typing import NamedTuple


class Cause(NamedTuple):
    name: str
    """A short fixed word for programs, such as `bgr` or `padding`."""
    text: str
