"""The one exception that users have to catch."""

import importlib
from collections.abc import Iterable
from typing import Any


class YoloTrtError(Exception):
    """Something a user can cause and fix. The message is one line: what, why, and the remedy."""


class Faults(YoloTrtError):
    """Several faults that were found together, with one line for each."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.lines = tuple(lines)
        super().__init__(self.lines)

    def __str__(self) -> str:
        return "\n".join(self.lines)


def require(module: str, package: str) -> Any:
    """Import an optional module, or raise an error that says to install `package`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        reason = " ".join(str(error).split())
        raise YoloTrtError(f"{reason}; run: pip install {package}") from error
