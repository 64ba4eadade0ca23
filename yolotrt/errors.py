"""The one exception that users have to catch."""

from collections.abc import Iterable


class YoloTrtError(Exception):
    """Something a user can cause and fix. The message is one line: what, why, and the remedy."""


class Faults(YoloTrtError):
    """Several faults that were found together, with one line for each."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.lines = tuple(lines)
        super().__init__(self.lines)

    def __str__(self) -> str:
        return "\n".join(self.lines)
