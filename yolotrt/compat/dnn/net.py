"""`cv2.dnn.Net`, for a Darknet model."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolotrt.compat.dnn.compiling import Compiled, Settings, compile_net
from yolotrt.compat.dnn.layers import Layer, Region, opencv_layers
from yolotrt.compat.nms import nms_centred
from yolotrt.compat.opencv import opencv
from yolotrt.darknet.model import load_model
from yolotrt.darknet.ops import Array
from yolotrt.darknet.variants import OPENCV
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike
from yolotrt.runtimes.base import NetworkInput

_SIZES_KEPT = 4


class Net:
    """Make one with `readNetFromDarknet` or `readNet`. It is compiled for each size of input.

    Example:
        net.setInput(dnn.blobFromImage(frame, 1 / 255, (416, 416), swapRB=True))
        outputs = net.forward(net.getUnconnectedOutLayersNames())
    """

    def __init__(self, cfg: PathLike, weights: PathLike, **options: Any) -> None:
        model = load_model(cfg, weights, darknet=OPENCV.name)
        self._layers, self._channels = opencv_layers(model), model.spec.channels
        self._regions = {one.name: one for one in self._layers if isinstance(one, Region)}
        self._settings = Settings()
        self._blob: Array | None = None
        self._seconds = 0.0
        files = model.cfg.absolute(), model.weights.absolute()
        self._compile = lru_cache(_SIZES_KEPT)(partial(compile_net, *files, options))

    def setInput(
        self, blob: Any, name: str = "", scalefactor: float = 1.0, mean: Any = None
    ) -> None:
        """Take (N, C, H, W) pictures of any size. The input is (blob - mean) * scalefactor."""
        blob = np.array(blob, np.float32)
        if blob.ndim != 4 or blob.shape[1] != self._channels or not blob.size:
            raise YoloTrtError(
                f"the blob has the shape {blob.shape}, not (pictures, {self._channels}, height,"
                " width); make it with blobFromImage"
            )
        if mean is not None or scalefactor != 1:
            blob -= per_channel(0 if mean is None else mean, self._channels)
            blob *= scalefactor
        self._blob = blob

    def forward(
        self, outputName: Any = None, *, outBlobNames: Sequence[str] | None = None
    ) -> Array | tuple[Array, ...]:
        """The output of one head, by default the last, or a tuple for a list of names.

        A row holds a box's centre, width and height as fractions of the input, its objectness,
        and each class's score. For several pictures, the outputs have an axis more in front.
        """
        if self._blob is None:
            raise YoloTrtError("the net has no input yet; call setInput before forward")
        wanted: Any = outputName if outBlobNames is None else outBlobNames
        single = wanted is None or isinstance(wanted, str)
        names = [wanted or self.getUnconnectedOutLayersNames()[-1]] if single else wanted
        size, regions = (self._blob.shape[3], self._blob.shape[2]), self.regions(names)
        pictures = [self.run(NetworkInput(tensor), size, regions) for tensor in self._blob]
        outputs = pictures[0] if len(pictures) == 1 else map(np.stack, zip(*pictures, strict=True))
        return next(iter(outputs)) if single else tuple(outputs)

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(layer.name for layer in self._layers[1:])

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(self._regions)

    def getUnconnectedOutLayers(self) -> NDArray[np.int32]:
        """The heads' ids, each of which is one more than its place in `getLayerNames`."""
        return np.array([self.getLayerId(name) for name in self._regions], np.int32)

    def getLayerId(self, layer: str) -> int:
        """-1 if there is no layer of this name."""
        return next((i for i, one in enumerate(self._layers) if one.name == layer), -1)

    def getLayer(self, layerId: int | str) -> Layer:
        """A layer's `name` and `type`, by its id or name."""
        number = self.getLayerId(layerId) if isinstance(layerId, str) else layerId
        if not 0 <= number < len(self._layers):
            raise YoloTrtError(f"the net has no layer {layerId!r}; see getLayerNames()")
        return self._layers[number]

    def setPreferableBackend(self, backendId: int) -> None:
        """Has no effect, since the target alone chooses the runtime."""

    def setPreferableTarget(self, targetId: int) -> None:
        """`DNN_TARGET_CPU` chooses the CPU, and any other the GPU if there is one.

        On the GPU, `DNN_TARGET_CUDA_FP16` also chooses fp16.
        """
        self._settings = self._settings._replace(target=targetId)

    def enableWinograd(self, useWinograd: bool) -> None:
        """Whether the CPU uses Winograd's method. By default it does with up to four cores."""
        self._settings = self._settings._replace(winograd=bool(useWinograd))

    def enableFusion(self, fusion: bool) -> None:
        """Has no effect."""

    def empty(self) -> bool:
        return False

    def getPerfProfile(self) -> tuple[int, NDArray[np.float64]]:
        """The last picture's time in OpenCV's ticks, and a 0 for each layer, as they are fused."""
        ticks = self._seconds * opencv("getPerfProfile").getTickFrequency()
        return round(ticks), np.zeros(len(self._layers) - 1)

    # OpenCV's class has none of the methods below. They serve `DetectionModel`.

    def regions(self, names: Sequence[str]) -> list[Region]:
        for name in names:
            if name not in self._regions:
                raise YoloTrtError(
                    f"{name!r} is not an output layer, and the others are fused away; choose from"
                    f" {', '.join(self._regions)}"
                )
        return [self._regions[name] for name in names]

    def compiled(self, size: tuple[int, int]) -> Compiled:
        return self._compile(size, self._settings)

    def run(
        self, picture: Any, size: tuple[int, int], regions: Sequence[Region], conf: float = 0.0
    ) -> list[Array]:
        """Each region's rows. With `conf`, those that cannot reach that score may be left out."""
        runtime, postprocess, _owner = self.compiled(size)
        started = time.perf_counter()
        lowest = max(conf, min((region.thresh for region in regions), default=0))
        logit_threshold = postprocess.logit_threshold(lowest) if conf > 0 else -math.inf
        _, numbers, values = candidates = runtime.run_one(picture, logit_threshold)
        ends = np.cumsum([0, *(head.rows for head in runtime.spec.heads)])
        order = numbers.argsort()
        bounds = numbers[order].searchsorted(ends)
        outputs = []
        for region in regions:
            own = order[bounds[region.head] : bounds[region.head + 1]]
            chosen = candidates._replace(numbers=numbers[own], values=values[own])
            outputs.append(table := postprocess.decode(chosen, region.thresh))
            if region.nms_threshold > 0:
                _suppress(table, region.nms_threshold)
        self._seconds = time.perf_counter() - started
        return outputs


def per_channel(scalar: Any, channels: int) -> Array:
    """OpenCV's `Scalar` as (C, 1, 1). As there, a lone number is for the first channel only."""
    return np.append(scalar, [0] * channels)[:channels, None, None].astype(np.float32)


def _suppress(table: Array, iou: float) -> None:
    """NMS within each class, which zeroes the scores that lose."""
    scores = table[:, 5:]
    rows, classes = scores.nonzero()
    kept = nms_centred(table[rows, :4], scores[rows, classes], classes, iou)
    scores[np.delete(rows, kept), np.delete(classes, kept)] = 0
