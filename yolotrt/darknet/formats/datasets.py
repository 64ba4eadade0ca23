"""Darknet's conventions for data sets: where labels lie, what is left out, and COCO's numbers."""

from __future__ import annotations

import os
import re
from pathlib import PurePath

HIDDEN = "dont_show"
"""Darknet leaves classes whose names start with this out of `-out` and `-ext_output`."""
LOWEST_JSON_SCORE = 0.005
"""`-out` holds only scores above this."""
COCO_IDS = tuple(n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))
"""COCO's category id for each of its 80 classes."""


def label_path(picture: str) -> str:
    """Where Darknet looks for a picture's labels: beside it, except in COCO's and VOC's layouts."""
    layouts = r"/images/(?=(train|val)201[47]/)|/JPEGImages/"
    path = re.sub(layouts, "/labels/", picture.replace(os.sep, "/"), count=1)
    return str(PurePath(path).with_suffix(".txt"))


def coco_image_id(picture: str) -> int | str:
    """The number after the name's last `_`, else the one it starts with, else the name itself."""
    stem = PurePath(picture).stem
    number = re.search(r"_([0-9]+)$", stem) or re.match(r"([0-9]+)(?![0-9a-zA-Z])", stem)
    return int(number[1]) if number else stem
