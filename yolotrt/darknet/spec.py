"""What detection needs to know about a model apart from its weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

HeadKind = Literal["yolo", "new_coords", "gaussian", "softmax", "raw_classes"]
"""How a head's numbers are read. A `[region]` is `softmax`, or without it `yolo` in pjreddie's
Darknet and `raw_classes` in AlexeyAB's."""


@dataclass(frozen=True)
class HeadSpec:
    """One grid of predictions."""

    layer: int
    width: int
    height: int
    anchors: tuple[tuple[float, float], ...]
    """Width and height as fractions of the network input."""
    scale_x_y: float = 1.0
    shift: float = 0.0
    """From the predicted point to the box's centre, in box sizes."""

    @property
    def rows(self) -> int:
        return self.width * self.height * len(self.anchors)


@dataclass(frozen=True)
class Spec:
    """A model's input, heads, NMS and class names, as one Darknet variant runs it."""

    name: str
    darknet: str
    width: int
    height: int
    channels: int
    letterbox: bool
    """False where the picture is stretched."""
    kind: HeadKind
    heads: tuple[HeadSpec, ...]
    nms_beta: float | None
    """The exponent of the centre-distance term that NMS takes off the IoU, if it takes one."""
    names: tuple[str, ...]
    resize: Literal["darknet", "opencv"] = "darknet"
    """Darknet's own float resize, or OpenCV's 8-bit bilinear one."""
    whole_pixels: bool = False
    """Whether boxes are clipped to the picture and rounded, after NMS."""

    def __str__(self) -> str:
        return f"{self.name} {self.width}x{self.height}, darknet {self.darknet}"

    @property
    def objectness(self) -> int:
        """The index of objectness in a row. The box comes before it and the classes after."""
        return 8 if self.kind == "gaussian" else 4

    @property
    def row_length(self) -> int:
        return self.objectness + 1 + len(self.names)

    @property
    def rows(self) -> int:
        """Rows a picture, numbered by head, grid row, grid column and anchor."""
        return sum(head.rows for head in self.heads)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Spec:
        """The inverse of `dataclasses.asdict`, also after a trip through JSON."""
        heads = tuple(
            HeadSpec(**{**head, "anchors": tuple(map(tuple, head["anchors"]))})
            for head in fields["heads"]
        )
        return cls(**{**fields, "heads": heads, "names": tuple(fields["names"])})
