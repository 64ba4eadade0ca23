"""Comparison with a real Darknet and with labels."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yolotrt.regression.verdict import Verification
    from yolotrt.regression.verification import assert_matches, verify

__all__ = ["Verification", "assert_matches", "verify"]


def __getattr__(name: str) -> Any:
    """Import on use, so that the commands that need only a corner of this package start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from yolotrt.regression import verification

    return getattr(verification, name)
