"""The pipelines that can be compared, behind one interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolotrt.darknet.model import Model
from yolotrt.darknet.spec import Spec
from yolotrt.detections import Detections
from yolotrt.loading import choose_precision
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.deployments.base import Result
from yolotrt.regression.recording import load_into
from yolotrt.runtimes import choose_runtime, trace
from yolotrt.vision.pictures import Pixels, read_picture
from yolotrt.vision.postprocess import Postprocessor

Tensor = NDArray[np.float32]


@dataclass(frozen=True)
class Outcome:
    """What one side has at each stage. A side may lack any of them."""

    input: Tensor | None
    layers: dict[int, Tensor]
    candidates: Detections | None
    """The boxes above the threshold, before NMS."""
    detections: Detections | None
    """yolotrt's or Darknet's. Those that a user saved are `Side.saved`."""


class Side(ABC):
    label: str
    model: Model
    precision: str | None = "fp32"
    """None where it is not known."""
    files: tuple[Path, ...] = ()
    """What it has read, apart from the model and the picture."""
    saved: Result | None = None
    """A user's own final detections."""
    gives: Set[str] = frozenset({"input", "layers", "boxes", "NMS"})
    """The stages that are its own. yolotrt may compute others for it, which prove nothing."""

    def decode(self, path: Path) -> Pixels | None:
        """The picture as this side reads it, if that is known."""
        return read_picture(path, grey=self.model.spec.channels == 1)

    @abstractmethod
    def run(self, pixels: Pixels, conf: float, iou: float) -> Outcome: ...


class YoloTrtSide(Side):
    def __init__(
        self,
        model: Model,
        runtime: str = "cpu",
        precision: str | None = None,
        device: int = 0,
        calibration: Any = None,
        budget: float | None = None,
    ) -> None:
        runtime = choose_runtime(runtime, device, model, precision or "fp32").name
        chosen = choose_precision(model, precision, calibration, runtime, device, budget)
        self.model, self.precision = model, chosen.name
        self.label = f"yolotrt on {runtime}, {chosen.name}"
        self._options = runtime, chosen.name, device, chosen.scales

    def run(self, pixels: Pixels, conf: float, iou: float) -> Outcome:
        traced = trace(self.model, pixels, *self._options)
        return self.finish(traced.input, traced.layers, pixels, conf, iou)

    def layers(self, tensor: Tensor) -> dict[int, Tensor]:
        return trace(self.model, tensor, *self._options).layers

    def finish(
        self,
        tensor: Tensor | None,
        layers: dict[int, Tensor],
        pixels: Pixels,
        conf: float,
        iou: float,
        spec: Spec | None = None,
    ) -> Outcome:
        """Decode and suppress, if all the heads are there and finite."""
        spec = spec or self.model.spec
        heads = [layers[head.layer] for head in spec.heads if head.layer in layers]
        if len(heads) < len(spec.heads) or not all(np.isfinite(head).all() for head in heads):
            return Outcome(tensor, layers, None, None)
        postprocessor, size = Postprocessor(spec), (pixels.shape[1], pixels.shape[0])
        before, after = (postprocessor.from_heads(heads, size, conf, nms) for nms in (1.0, iou))
        return Outcome(tensor, layers, before, after)


class DarknetSide(Side):
    def __init__(self, darknet: Darknet, model: Model) -> None:
        self.darknet, self.model = darknet, model
        self.label = f"Darknet ({darknet.variant.name})"
        load_into(darknet, model)

    def decode(self, path: Path) -> Pixels:
        return self.darknet.decode(path)

    def run(self, pixels: Pixels, conf: float, iou: float) -> Outcome:
        run = self.darknet.run(pixels, conf, iou, layers=self.darknet.has_layers)
        candidates = self.darknet.detections((pixels.shape[1], pixels.shape[0]), conf, 1.0)
        return Outcome(run.input, dict(enumerate(run.layers)), candidates, run.detections)
