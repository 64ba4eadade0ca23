"""The detections in one picture."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from yolotrt.errors import YoloTrtError

if TYPE_CHECKING:
    import supervision

_REPR_ROWS = 10


@dataclass(eq=False, repr=False, slots=True)
class Detections:
    """Columns of equal length, best first. A box that passes for two classes is two rows."""

    xyxy: NDArray[np.float32]
    """Left, top, right and bottom in pixels of the picture, unclipped as Darknet's are."""
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int64]
    names: tuple[str, ...]
    """The model's class names, by class number."""
    width: int
    height: int

    @property
    def class_name(self) -> NDArray[np.str_]:
        return np.array([self.names[i] for i in self.class_id.tolist()], dtype=np.str_)

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, rows: Any) -> Detections:
        """The rows chosen by a number, a slice, a mask or a list of numbers, as a copy."""
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        return replace(
            self,
            xyxy=self.xyxy[chosen],
            confidence=self.confidence[chosen],
            class_id=self.class_id[chosen],
        )

    def __iter__(self) -> Iterator[Detections]:
        return (self[row] for row in range(len(self)))

    def clip(self) -> Detections:
        """A copy with every box cut to the picture."""
        clipped = self[:]
        np.clip(clipped.xyxy, 0, [self.width, self.height] * 2, out=clipped.xyxy)
        return clipped

    def to_dicts(self) -> list[dict[str, Any]]:
        """One dictionary of plain Python values a row, ready for JSON."""
        return [
            {"class_id": i, "class_name": self.names[i], "confidence": score, "xyxy": box}
            for i, score, box in zip(
                self.class_id.tolist(), self.confidence.tolist(), self.xyxy.tolist(), strict=True
            )
        ]

    def to_supervision(self) -> supervision.Detections:
        try:
            import supervision
        except ImportError as error:
            raise YoloTrtError(f"{error}; run: pip install supervision") from error
        return supervision.Detections(
            xyxy=self.xyxy.copy(),
            confidence=self.confidence.copy(),
            class_id=self.class_id.copy(),
            data={"class_name": self.class_name},
        )

    def crops(self, image: NDArray[Any]) -> list[NDArray[Any]]:
        """A copy of the pixels that each box touches. A box outside the picture gives no pixels."""
        if np.shape(image)[:2] != (self.height, self.width):
            raise YoloTrtError(
                f"crops needs the array that was detected on, of {self.height} rows and"
                f" {self.width} columns, not one of shape {np.shape(image)}"
            )
        boxes = self.clip().xyxy
        corners = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).astype(int)
        return [image[top:bottom, left:right].copy() for left, top, right, bottom in corners]

    def __repr__(self) -> str:
        lines = [f"Detections: {len(self)} in {self.width}x{self.height}"]
        for row in self[:_REPR_ROWS].to_dicts():
            box = ", ".join(f"{corner:.0f}" for corner in row["xyxy"])
            lines.append(f"  {row['class_name']}: {row['confidence']:.0%} at ({box})")
        if len(self) > _REPR_ROWS:
            lines.append(f"  and {len(self) - _REPR_ROWS} more")
        return "\n".join(lines)
