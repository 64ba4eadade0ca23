"""The library's entry point."""

from __future__ import annotations

import math
import weakref
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from numbers import Integral, Real
from typing import Any, Literal, overload

from yolotrt.darknet.model import Model
from yolotrt.darknet.network import Size
from yolotrt.darknet.spelling import suggestion
from yolotrt.darknet.variants import find_variant
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike
from yolotrt.loading import load
from yolotrt.media import Frame, find_sources
from yolotrt.media.progress import with_progress
from yolotrt.media.source import OnError, reraise
from yolotrt.pipeline import Outcome, Pipeline, Thresholds, expected_frames
from yolotrt.runtimes.base import closed_error
from yolotrt.vision.pictures import ENCODED_TYPES
from yolotrt.vision.postprocess import Postprocessor

MAX_BATCH = 1024

Result = Detections | YoloTrtError
Results = Generator[tuple[Frame, Detections], None, None]


class Detector:
    """Darknet's detections for one model. Any number of threads may call it at once.

    `model` is a built-in name, a cfg, or a file that `build` wrote. The other arguments are the
    command line's options of the same names.
    """

    def __init__(
        self,
        model: PathLike | Model | None = None,
        weights: PathLike | None = None,
        *,
        names: PathLike | None = None,
        size: Size | None = None,
        darknet: str | None = None,
        runtime: str = "auto",
        precision: str | None = None,
        conf: float | None = None,
        iou: float | None = None,
        classes: Iterable[str | int] | str | int | None = None,
        device: int = 0,
        calibration: Any = None,
        budget: float | None = None,
        batch: int | None = None,
    ) -> None:
        threshold("conf", conf, 0), threshold("iou", iou, 0)  # before a download or a build
        check_batch(batch)
        self.model, self.spec, open_runtime = load(
            model, weights, names, size, darknet, runtime, precision, calibration, device, budget
        )
        wanted = None if classes is None else class_numbers(classes, self.spec.names)
        self.precision, opened = open_runtime()
        self._close = weakref.finalize(self, opened.close)
        variant = find_variant(self.spec.darknet)
        self.conf = threshold("conf", conf, variant.conf)
        self.iou = threshold("iou", iou, variant.iou)
        self.names, self.runtime, self.device = self.spec.names, opened.name, device
        self.pipeline = Pipeline(opened, Postprocessor(self.spec, wanted), batch)

    @property
    def description(self) -> str:
        return f"{self.spec}, runtime {self.runtime}, precision {self.precision}"

    def __call__(
        self, picture: Any, *, conf: float | None = None, iou: float | None = None
    ) -> Detections:
        """Detect in one picture.

        Args:
            picture: A path, encoded bytes, an open file, a PIL image, or a uint8 array on the host
                or the GPU, which is BGR unless it is given as `RGB(array)`.
            conf, iou: Thresholds, in place of the detector's.

        Example:
            found = detector("dog.jpg", conf=0.3)
        """
        conf, iou = self.thresholds(conf, iou)
        runtime, postprocess = self.pipeline.runtime, self.pipeline.postprocess
        candidates = runtime.run_one(picture, postprocess.logit_threshold(conf))
        return postprocess(candidates, conf, iou)[0]

    def batch(
        self, pictures: Iterable[Any], *, conf: float | None = None, iou: float | None = None
    ) -> list[Detections]:
        """Detect in any number of pictures of any sizes."""
        return list(self.stream(pictures, conf=conf, iou=iou))

    @overload
    def stream(
        self, pictures: Iterable[Any], *, conf: float | None = ..., iou: float | None = ...
    ) -> Generator[Detections, None, None]: ...

    @overload
    def stream(
        self,
        pictures: Iterable[Any],
        *,
        conf: float | None = ...,
        iou: float | None = ...,
        errors: Literal["raise", "yield"],
    ) -> Generator[Result, None, None]: ...

    def stream(
        self,
        pictures: Iterable[Any],
        *,
        conf: float | None = None,
        iou: float | None = None,
        errors: Literal["raise", "yield"] = "raise",
    ) -> Generator[Result, None, None]:
        """Yield each picture's detections in order, working a bounded number of pictures ahead.

        `pictures` is read from another thread. With `errors="yield"`, a bad picture gives its
        error as a result, and the stream goes on.
        """
        thresholds = self.thresholds(conf, iou)
        if errors not in ("raise", "yield"):
            raise YoloTrtError(f"errors is {errors!r}; choose from 'raise' and 'yield'")
        shape: Sequence[int] = getattr(pictures, "shape", [])
        one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
        one_file = isinstance(pictures, ENCODED_TYPES) or hasattr(pictures, "read")
        if one_array or one_file or not isinstance(pictures, Iterable):
            raise YoloTrtError(
                "batch() and stream() take several pictures, such as a list; call the detector"
                " itself with one, and scan() with a folder or a video"
            )
        return self._stream(pictures, thresholds, errors == "raise")

    def _stream(
        self, pictures: Iterable[Any], thresholds: Thresholds, raising: bool
    ) -> Generator[Result, None, None]:
        with closing(self.pipeline.pictures(pictures, thresholds)) as outcomes:
            for outcome in outcomes:
                self._check_open()
                if raising and isinstance(outcome, YoloTrtError):
                    raise outcome
                yield outcome if isinstance(outcome, YoloTrtError) else outcome[1]

    def scan(
        self,
        *sources: Any,
        conf: float | None = None,
        iou: float | None = None,
        on_error: OnError = reraise,
        reconnect: float = math.inf,
        progress: bool = False,
        images: bool = True,
        max_frames: int | None = None,
    ) -> Results:
        """Yield each frame of files, folders, videos, cameras or streams, with its detections.

        Recorded sources come first, whole and in order. Live ones then run side by side.

        Args:
            conf, iou: Thresholds, in place of the detector's.
            on_error: Is called with the error of a bad source, and the scan goes on.
            reconnect: Seconds for which a live source may be lost.
            progress: Show a progress bar on long work.
            images: With False, a recorded video's frames come without their pixels.
            max_frames: Stop after this many.

        Example:
            for frame, found in detector.scan("street.mp4"):
                print(frame.index, frame.time, len(found))
        """
        if max_frames is not None and not (isinstance(max_frames, Integral) and max_frames > 0):
            raise YoloTrtError(f"max_frames is {max_frames!r}; give a whole number above 0")
        found, most = find_sources(sources, on_error), max_frames or math.inf
        outcomes = self.pipeline.sources(
            found, self.thresholds(conf, iou), reconnect=reconnect, images=images, max_frames=most
        )
        results = self._scan(outcomes, on_error, most)
        if not progress:
            return results
        total = expected_frames(found)
        return with_progress(results, total and min(total, max_frames or total))

    def _scan(
        self, outcomes: Generator[Outcome, None, None], on_error: OnError, remaining: float
    ) -> Results:
        with closing(outcomes):
            for outcome in outcomes:
                self._check_open()
                if isinstance(outcome, YoloTrtError):
                    on_error(outcome)
                    continue
                yield outcome
                if not (remaining := remaining - 1):
                    return

    def thresholds(self, conf: float | None = None, iou: float | None = None) -> Thresholds:
        """These, checked, or else the detector's own."""
        return Thresholds(threshold("conf", conf, self.conf), threshold("iou", iou, self.iou))

    def _check_open(self) -> None:
        if not self._close.alive:
            raise closed_error()

    def close(self) -> None:
        """Free the model's memory, once the calls under way have finished."""
        self._close()

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Detector {self.description}>"


def check_batch(batch: object) -> None:
    if batch is not None and not (isinstance(batch, int) and 1 <= batch <= MAX_BATCH):
        raise YoloTrtError(f"batch is {batch!r}; give a number from 1 to {MAX_BATCH}")


def threshold(name: str, value: float | None, default: float) -> float:
    if value is None:
        return default
    if not (isinstance(value, float | Real) and 0 <= value <= 1):
        raise YoloTrtError(f"{name} is {value!r}; give a number from 0 to 1, such as 0.25 for 25%")
    return float(value)


def class_numbers(classes: Iterable[str | int] | str | int, names: Sequence[str]) -> list[int]:
    numbers = []
    for wanted in (
        classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
    ):
        text = str(wanted)
        named = (
            [] if isinstance(wanted, Integral) else [i for i, n in enumerate(names) if n == text]
        )
        if not named and not (text.isdecimal() and int(text) < len(names)):
            raise YoloTrtError(
                f"the model has no class {wanted!r};{suggestion(text, names)} give one of its"
                f" names, or a number from 0 to {len(names) - 1}"
            )
        numbers += named or [int(text)]
    return numbers
