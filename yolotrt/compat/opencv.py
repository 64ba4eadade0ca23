"""OpenCV itself, for the calls that are passed on to it."""

from __future__ import annotations

from typing import Any

from yolotrt.errors import YoloTrtError


def opencv(user: str) -> Any:
    """The `cv2` module. `user` says what needs it."""
    try:
        import cv2
    except ImportError as error:
        raise YoloTrtError(f"{user} needs OpenCV; run: pip install 'yolotrt[opencv]'") from error
    return cv2
