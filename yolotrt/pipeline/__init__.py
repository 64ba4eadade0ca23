"""Frames in, detections out: the one place that batches, and overlaps decoding and the network."""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from yolotrt.errors import YoloTrtError
from yolotrt.media import Frame, GpuDecoders, Reading, Source
from yolotrt.pipeline.batching import Batcher, Job, Outcome, Thresholds
from yolotrt.pipeline.live import SideBySide
from yolotrt.pipeline.ordered import Describe, Feed, InOrder
from yolotrt.pipeline.requests import Requests
from yolotrt.runtimes import Runtime
from yolotrt.runtimes.base import WIDEST
from yolotrt.vision.postprocess import Postprocessor

__all__ = ["LONG", "Job", "Outcome", "Pipeline", "Requests", "Thresholds", "expected_frames"]

LONG = 256
"""From this many frames on, a wide batch is worth an engine of its own."""
MANY_CAMERAS = 16
"""Fewer cameras could not fill half of a wide batch."""

_WIDEST_SERVED = 16
"""Clients wait for their answers, so they seldom fill a wider batch, which takes as long anyway."""
_VIDEO_DECODERS = 8
"""At work on a GPU's recorded videos. They keep an H100 busy, and each holds it up as it opens."""
_VIDEOS_COUNTED = 16
_SPARE_SHARE = 16
"""A long job's videos are decoded ahead into one part in so many of the GPU's memory."""

Outcomes = Generator[Outcome, None, None]


@dataclass(frozen=True)
class Pipeline:
    """Runs a model on jobs of any length. `batch` fixes the batch size of them all."""

    runtime: Runtime
    postprocess: Postprocessor
    batch: int | None = None
    describe: Describe | None = None
    """Gives the `description` of a frame that must wait for earlier sources."""

    def pictures(self, pictures: Iterable[Any], thresholds: Thresholds) -> Outcomes:
        """An outcome for each path, encoded picture or array, in order."""
        batcher = self._batcher(wide=operator.length_hint(pictures) >= LONG)
        frames = (Frame("", index, picture) for index, picture in enumerate(pictures))
        return InOrder(batcher, thresholds, threading.Event()).outcomes([frames])

    def sources(
        self,
        sources: Sequence[Source],
        thresholds: Thresholds,
        *,
        reconnect: float = math.inf,
        images: bool = True,
        max_frames: float = math.inf,
    ) -> Outcomes:
        """The recorded sources, whole and in order, and then the live ones side by side.

        `max_frames` is how many the caller will take at most.
        """
        live = [source for source in sources if source.is_live()]
        recorded = [source for source in sources if not source.is_live()]
        if recorded:
            long = max_frames >= LONG and _is_long(recorded)
            yield from self._recorded(recorded, thresholds, long, images)
        if live:
            gpu = None if self.runtime.gpu is None else GpuDecoders(self.runtime.gpu)
            reading = Reading(threading.Event(), gpu, reconnect, several=len(live) > 1)
            many = max_frames >= LONG and len(live) >= MANY_CAMERAS
            batcher = partial(self._batcher(wide=many), by_load=True, video=True)
            feeds = [_frames([source], reading) for source in live]
            yield from SideBySide(batcher, thresholds, reading.stop).outcomes(feeds)

    def requests(self) -> Requests:
        """Close it after use."""
        return Requests(partial(self._batcher(wide=True, most=_WIDEST_SERVED), by_load=True))

    def _recorded(
        self, sources: Sequence[Source], thresholds: Thresholds, long: bool, images: bool
    ) -> Outcomes:
        """In a long job, decoders that no video is using work ahead on those that need not wait."""

        def spares() -> int:
            return _VIDEO_DECODERS - in_order.busy if in_order.will_go_on() else 0

        stop, readers, gpu = threading.Event(), 1, None
        if self.runtime.gpu is not None:
            spare_bytes = self.runtime.gpu_memory // _SPARE_SHARE if long else 0
            readers, gpu = _VIDEO_DECODERS, GpuDecoders(self.runtime.gpu, spares, spare_bytes)
        video = any(source.kind != "picture" for source in sources)
        batcher = partial(self._batcher(wide=long), video=video)
        in_order = InOrder(batcher, thresholds, stop, readers, images, self.describe)
        # Closing the decoders holds up the GPU, so `gpu` is kept here until the last result.
        yield from in_order.outcomes(_feeds(sources, Reading(stop, gpu)))

    def _batcher(self, *, wide: bool, most: int = WIDEST) -> partial[Batcher]:
        batch = self.batch or (self.runtime.widest_batch(most) if wide else 1)
        return partial(Batcher, self.runtime, self.postprocess, batch)


def expected_frames(sources: Sequence[Source]) -> int | None:
    """How many frames the sources hold, if that is quick to tell."""
    if sum(source.kind != "picture" for source in sources) > _VIDEOS_COUNTED:
        return None
    counts = [source.expected_frames() for source in sources]
    return None if None in counts else sum(filter(None, counts))


def _is_long(sources: Sequence[Source]) -> bool:
    """A pipe counts as one frame, and a video file that cannot say as many."""
    total = 0
    for source in sources:
        count = source.expected_frames()
        total += (LONG if source.is_file else 1) if count is None else count
        if total >= LONG:
            return True
    return False


def _feeds(sources: Sequence[Source], reading: Reading) -> Iterator[Feed]:
    """One for each run of pictures, and one for every other source."""
    for are_pictures, run in groupby(sources, lambda source: source.kind == "picture"):
        if are_pictures:
            yield _frames(list(run), reading)
        else:
            yield from (_frames([source], reading) for source in run)


def _frames(sources: Sequence[Source], reading: Reading) -> Iterator[Frame | YoloTrtError]:
    for source in sources:
        try:
            yield from source.frames(reading)
        except YoloTrtError as error:
            yield error
