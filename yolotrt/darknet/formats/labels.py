"""Label files: one for each picture, with a line for each object."""

from __future__ import annotations

from yolotrt.darknet.formats.results import by_box, relative_box
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, read_text, split_lines

MAX_BYTES = 16 << 20

_FORM = "write each object as: class centre_x centre_y width height"


def label_text(found: Detections) -> str:
    """What `-save_labels` writes: each box once, under its best class."""
    return "".join(
        "{} {:.4f} {:.4f} {:.4f} {:.4f}\n".format(best["class_id"], *relative_box(best, found))
        for best, *_ in by_box(found)
    )


def read_labels(path: PathLike, classes: int) -> list[tuple[int, float, float, float, float]]:
    """Each object's class, centre, width and height, in fractions of the picture's sides."""
    labels = []
    for number, line in enumerate(split_lines(read_text(path, MAX_BYTES)), 1):
        if not (fields := line.partition("#")[0].split()):
            continue
        try:
            class_id, x, y, width, height = map(float, fields)
        except ValueError:
            raise YoloTrtError(
                f"{path}:{number}: {line.strip()[:60]!r} is not five numbers with spaces between"
                f" them; {_FORM}"
            ) from None
        if not (class_id.is_integer() and 0 <= class_id < classes):
            raise YoloTrtError(
                f"{path}:{number}: the class is {fields[0][:20]}, but classes are numbered 0 to"
                f" {classes - 1}; correct it, or use the model that these labels are for"
            )
        # Boxes may pass the picture's edge, as those that Darknet itself saves do.
        if not (-0.5 <= x <= 1.5 and -0.5 <= y <= 1.5 and 0 <= width <= 3 and 0 <= height <= 3):
            raise YoloTrtError(
                f"{path}:{number}: {' '.join(fields[1:])[:60]} are not fractions of the picture's"
                f" sides; {_FORM}, the last four from 0 to 1"
            )
        labels.append((int(class_id), x, y, width, height))
    return labels
