"""Measures a detector, or anything called like one."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from yolotrt.detector import Detector
from yolotrt.pipeline import LONG


def latencies(call: Callable[[Any], object], items: Sequence[Any], count: int) -> NDArray[Any]:
    """Milliseconds for each of `count` calls on the items in turn, after a warm-up."""
    times = []
    for item in itertools.islice(itertools.cycle(items), count + max(count // 10, 1)):
        start = time.perf_counter()
        call(item)
        times.append((time.perf_counter() - start) * 1e3)
    return np.array(times[-count:])


def throughput(detector: Detector, pictures: Sequence[Any], count: int) -> float:
    """Pictures a second through `stream`, from the call to the last result."""
    many = list(itertools.islice(itertools.cycle(pictures), count))
    detector.batch(many[:LONG])  # loads, or builds, the engine for long inputs
    start = time.perf_counter()
    for _ in detector.stream(many):
        pass
    return count / (time.perf_counter() - start)


def stages(detector: Detector, pictures: Sequence[Any], count: int) -> dict[str, float]:
    """The median milliseconds of each stage run alone. In a real call they partly overlap."""
    runtime, postprocess = detector.pipeline.runtime, detector.pipeline.postprocess
    logit_threshold = postprocess.logit_threshold(detector.conf)
    staged = [runtime.stage(picture) for picture in pictures]
    candidates = [runtime.run([item], logit_threshold, 1) for item in staged]
    first, second = runtime.stage_names
    work: dict[str, tuple[Callable[[Any], object], Sequence[Any]]] = {
        first: (runtime.stage, pictures),
        second: (lambda item: runtime.run([item], logit_threshold, 1), staged),
        "postprocess": (lambda item: postprocess(item, detector.conf, detector.iou), candidates),
    }
    return {name: float(np.median(latencies(*job, count))) for name, job in work.items()}


def memory(detector: Detector) -> dict[str, float]:
    """Megabytes in use: this process's on the host, and every process's on the detector's GPU."""
    used = {"host": psutil.Process().memory_info().rss, **detector.pipeline.runtime.memory()}
    return {name: size / 1e6 for name, size in used.items()}
