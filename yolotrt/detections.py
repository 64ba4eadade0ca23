"""The detections in one picture."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from yolotrt.errors import YoloTrtError, require

if TYPE_CHECKING:
    import supervision
    from PIL import Image

    from yolotrt.vision.pictures import Picture

_REPR_ROWS = 10


@dataclass(init=False, eq=False, repr=False, slots=True)
class Detections:
    """Columns of equal length, best first. A box that passes for two classes is two rows.

    Args:
        xyxy: Each box's left, top, right and bottom, in pixels of the picture. As in Darknet,
            a box may reach beyond the picture.
        confidence: Each box's score, from 0 to 1.
        class_id: Each box's class number.
        names: The model's class names, by class number.
        width, height: The picture's size.
        track_id: Each box's number in a tracker, if there is one.

    Example:
        found = Detections([[10, 20, 110, 220]], [0.9], [1], ["cat", "dog"], 640, 480)
    """

    xyxy: NDArray[np.float32]
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int64]
    names: tuple[str, ...]
    width: int
    height: int
    track_id: NDArray[np.int64] | None

    def __init__(
        self,
        xyxy: ArrayLike,
        confidence: ArrayLike,
        class_id: ArrayLike,
        names: Sequence[str],
        width: int,
        height: int,
        track_id: ArrayLike | None = None,
    ) -> None:
        self.xyxy = np.asarray(xyxy, np.float32)
        self.confidence = np.asarray(confidence, np.float32)
        self.class_id = np.asarray(class_id, np.int64)
        self.track_id = None if track_id is None else np.asarray(track_id, np.int64)
        self.names, self.width, self.height = tuple(names), width, height
        if not self.xyxy.size:
            self.xyxy = self.xyxy.reshape(0, 4)
        rows = self.confidence.shape
        tracked = rows if self.track_id is None else self.track_id.shape
        if self.xyxy.shape != (*rows, 4) or not self.class_id.shape == tracked == rows != ():
            raise YoloTrtError(
                f"xyxy has shape {self.xyxy.shape}; for N boxes give (N, 4), and N values each in"
                " confidence, class_id and any track_id"
            )

    @property
    def xywh(self) -> NDArray[np.float32]:
        """Left, top, width and height in pixels, as in COCO, `cv2.dnn` and `-ext_output`."""
        return np.hstack([self.xyxy[:, :2], self.xyxy[:, 2:] - self.xyxy[:, :2]])

    @property
    def class_name(self) -> NDArray[np.str_]:
        return np.array([self.names[i] for i in self.class_id.tolist()], dtype=np.str_)

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, rows: Any) -> Detections:
        """The rows chosen by a number, a slice, a mask or a list of numbers, as a copy."""
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        columns = self.xyxy[chosen], self.confidence[chosen], self.class_id[chosen]
        track_id = None if self.track_id is None else self.track_id[chosen]
        return Detections(*columns, self.names, self.width, self.height, track_id)

    def __iter__(self) -> Iterator[Detections]:
        return (self[row] for row in range(len(self)))

    def clip(self) -> Detections:
        """A copy with every box cut to the picture."""
        clipped = self[:]
        np.clip(clipped.xyxy, 0, [self.width, self.height] * 2, out=clipped.xyxy)
        return clipped

    def to_dicts(self) -> list[dict[str, Any]]:
        """One dictionary of plain Python values a row, ready for JSON."""
        names = self.names
        rows = [
            {"class_id": i, "class_name": names[i], "confidence": score, "xyxy": box}
            for i, score, box in zip(
                self.class_id.tolist(), self.confidence.tolist(), self.xyxy.tolist(), strict=True
            )
        ]
        if self.track_id is not None:
            for row, track in zip(rows, self.track_id.tolist(), strict=True):
                row["track_id"] = track
        return rows

    def to_supervision(self) -> supervision.Detections:
        converted: supervision.Detections = require("supervision", "supervision").Detections(
            xyxy=self.xyxy.copy(),
            confidence=self.confidence.copy(),
            class_id=self.class_id.copy(),
            tracker_id=None if self.track_id is None else self.track_id.copy(),
            data={"class_name": self.class_name},
        )
        return converted

    def draw(self, picture: Picture) -> Image.Image:
        """A copy of the picture with the boxes on it, as a PIL image, which a notebook shows.

        Args:
            picture: The picture that was detected on, in any form that a detector takes.

        Example:
            detector("dog.jpg").draw("dog.jpg").save("boxes.jpg")
        """
        from yolotrt.vision.drawing import draw_image

        return draw_image(picture, self)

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
            track = f" #{row['track_id']}" if "track_id" in row else ""
            lines.append(f"  {row['class_name']}{track}: {row['confidence']:.0%} at ({box})")
        if len(self) > _REPR_ROWS:
            lines.append(f"  and {len(self) - _REPR_ROWS} more")
        return "\n".join(lines)
