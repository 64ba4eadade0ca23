"""Draws labelled boxes, with class names in any script that a font on this machine covers."""

from __future__ import annotations

import colorsys
import os
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.vision.pictures import Picture, Pixels, read_picture

FONT_FOLDERS = (
    *("~/.local/share/fonts", "~/.fonts", "/usr/local/share/fonts", "/usr/share/fonts"),
    *("/Library/Fonts", "/System/Library/Fonts"),
    *("~/AppData/Local/Microsoft/Windows/Fonts", os.environ.get("WINDIR", "C:/Windows") + "/Fonts"),
)

_BUILT_IN_FONT = ""
_NO_GLYPH = "\U0010ffff"
_LONGEST_NAME = 60
_PLACES_TRIED = 4

Colour = tuple[int, int, int]


def draw(picture: Picture, detections: Detections) -> Pixels:
    """A BGR copy of the picture with each detection's box, name, any track number, and score.

    Args:
        picture: The picture that was detected on, in any form that a detector takes.
        detections: What was found in it.

    Example:
        pixels = draw("dog.jpg", detector("dog.jpg"))
    """
    pixels = read_picture(picture)
    height, width = pixels.shape[:2]
    if (width, height) != (detections.width, detections.height):
        raise YoloTrtError(
            f"the picture is {width}x{height} but the detections are of one of"
            f" {detections.width}x{detections.height}; draw on the picture that was detected on"
        )
    canvas = np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels.copy()
    scale = (width * height) ** 0.5
    line, text = max(1, round(scale / 330)), max(10, round(scale / 45))
    boxes = np.clip(detections.xyxy, 0, [width - 1, height - 1] * 2).round().astype(int).tolist()
    rows = list(zip(boxes, detections.to_dicts(), strict=True))
    for (left, top, right, bottom), row in reversed(rows):
        box = canvas[top : bottom + 1, left : right + 1]
        box[:line] = box[-line:] = box[:, :line] = box[:, -line:] = colour(row["class_id"])
    taken = np.zeros((height, width), bool)
    for (left, top, _, _), row in rows:
        track = [f"#{row['track_id']}"] if "track_id" in row else []
        words = [shown_name(row["class_name"], row["class_id"]), *track, f"{row['confidence']:.0%}"]
        label = np.hstack([_lettering(word, text, row["class_id"]) for word in words])
        _place(canvas, taken, label[:height, :width], left, top)
    return canvas


def draw_image(picture: Picture, detections: Detections) -> Image.Image:
    """What `draw` gives, as an RGB image."""
    size = (detections.width, detections.height)
    return Image.frombytes("RGB", size, draw(picture, detections).tobytes(), "raw", "BGR")


@lru_cache(1024)
def colour(class_id: int) -> Colour:
    """A light BGR colour, far in hue from those of the neighbouring classes."""
    red, green, blue = colorsys.hsv_to_rgb((0.3 + class_id * 0.618034) % 1, 0.62, 1.0)
    return round(255 * blue), round(255 * green), round(255 * red)


@lru_cache(4096)
def shown_name(name: str, class_id: int) -> str:
    """The name, or the class number where no font has its letters."""
    name = " ".join(unicodedata.normalize("NFC", name).split())
    name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."
    return name if name and _font_for(name) is not None else str(class_id)


def _place(canvas: Pixels, taken: NDArray[np.bool_], label: Pixels, left: int, top: int) -> None:
    """Put a label on top of its box, or lower down where a better detection's label is there."""
    height, width = label.shape[:2]
    left, top = min(left, canvas.shape[1] - width), max(0, top - height)
    lowest = min(top + _PLACES_TRIED * height, canvas.shape[0] - height)
    for row in range(top, lowest + 1, max(1, height // 4)):
        area = np.s_[row : row + height, left : left + width]
        if not taken[area].any():
            canvas[area], taken[area] = label, True
            return


@lru_cache(1024)
def _lettering(text: str, size: int, class_id: int) -> Pixels:
    """Black text on the class's colour. All lettering of one size has one height and baseline."""
    font, margin = _font(_font_for(text) or _BUILT_IN_FONT, size), max(1, size // 6)
    strip = (round(font.getlength(text)) + 2 * margin, round(size * 1.35))
    image = Image.new("RGB", strip, colour(class_id))
    ImageDraw.Draw(image).text((margin, round(size * 1.02)), text, "black", font, anchor="ls")
    return np.asarray(image)


@lru_cache(4096)
def _font_for(text: str) -> str | None:
    """The first font that has a glyph for every letter."""
    letters = {letter for letter in text if unicodedata.category(letter) not in ("Zs", "Cf")}
    for path in (*_system_fonts(), _BUILT_IN_FONT):
        with suppress(OSError, ValueError):  # such as a bitmap font, which has fixed sizes
            missing = _glyph(path, _NO_GLYPH)
            if all(_glyph(path, letter) != missing for letter in letters):
                return path
    return None


def _glyph(path: str, letter: str) -> bytes:
    return bytes(_font(path, 24, ImageFont.Layout.BASIC).getmask(letter))


@lru_cache(32)
def _font(path: str, size: int, layout: ImageFont.Layout | None = None) -> ImageFont.FreeTypeFont:
    if path == _BUILT_IN_FONT:
        return ImageFont.load_default(size)  # type: ignore[return-value]
    return ImageFont.truetype(path, size, layout_engine=layout)


@cache
def _system_fonts() -> tuple[str, ...]:
    """Font files, with the plain sans-serif ones first."""
    paths = [
        path
        for folder in FONT_FOLDERS
        for path in Path(os.path.expanduser(folder)).rglob("*")
        if path.suffix.lower() in (".ttf", ".ttc", ".otf") and "lastresort" not in path.stem.lower()
    ]

    def rank(path: Path) -> tuple[bool, bool, bool, str]:
        name = path.stem.lower()
        styled = any(style in name for style in ("bold", "italic", "oblique", "light", "mono"))
        return name != "dejavusans", styled, "sans" not in name, name

    return tuple(str(path) for path in sorted(paths, key=rank))
