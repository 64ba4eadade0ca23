"""Detection as a step of a Ray Data pipeline."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from yolotrt.darknet.model import DEFAULT_MODEL
from yolotrt.detector import Detector
from yolotrt.distributed.cluster import RAY, plan_actors, portable
from yolotrt.errors import YoloTrtError, require

_COLUMNS = ("bytes", "image", "path", "item")


class BatchDetector:
    """For `Dataset.map_batches`: adds `width`, `height`, `detections` and `error` to each row.

    `column` holds paths, encoded bytes, or RGB arrays as `ray.data.read_images` gives them. It is
    the first of `bytes`, `image`, `path` and `item` unless named. `options` are `Detector`'s.
    """

    def __init__(
        self, model: Any = DEFAULT_MODEL, *, column: str | None = None, **options: Any
    ) -> None:
        self._columns = (column,) if column else _COLUMNS
        self._detector = Detector(model, **options)

    def __call__(self, batch: Mapping[str, Any]) -> Any:
        arrow = require("pyarrow", RAY)
        if (column := next((name for name in self._columns if name in batch), None)) is None:
            raise YoloTrtError(
                f"the data set has the columns {', '.join(batch)} but not"
                f" {' or '.join(self._columns)}; name the pictures' column with column="
            )
        pictures = [
            picture[:, :, 2::-1] if getattr(picture, "ndim", 0) == 3 else picture
            for picture in batch[column]
        ]
        rows = [
            {"error": str(found), "detections": []}
            if isinstance(found, YoloTrtError)
            else {"width": found.width, "height": found.height, "detections": found.to_dicts()}
            for found in self._detector.stream(pictures, errors="yield")
        ]
        added = arrow.Table.from_pylist(rows, _schema(arrow))
        # Pixels are left behind, since they would dwarf the results.
        kept = {
            name: values
            for name, values in batch.items()
            if name != column or isinstance(pictures[0], str)
        }
        table = require("ray.data.block", RAY).BlockAccessor.batch_to_arrow_block(kept)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        return arrow.table(columns | dict(zip(added.column_names, added.columns, strict=True)))


def detect_dataset(
    dataset: Any, model: Any = DEFAULT_MODEL, *, column: str | None = None, **options: Any
) -> Any:
    """A Ray data set with `BatchDetector`'s columns, computed on all of the cluster."""
    options = portable({"model": model, **options})
    actors, needs = plan_actors(options, spare_cpus=1)
    return dataset.map_batches(
        BatchDetector,
        fn_constructor_kwargs={"column": column, **options},
        batch_size=64,
        compute=require("ray.data", RAY).ActorPoolStrategy(size=actors),
        **needs,
    )


def _schema(arrow: Any) -> Any:
    detection = {
        "class_id": arrow.int64(),
        "class_name": arrow.string(),
        "confidence": arrow.float32(),
        "xyxy": arrow.list_(arrow.float32()),
    }
    return arrow.schema(
        {
            "width": arrow.int64(),
            "height": arrow.int64(),
            "detections": arrow.list_(arrow.struct(detection)),
            "error": arrow.string(),
        }
    )
