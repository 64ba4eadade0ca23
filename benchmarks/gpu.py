"""yolotrt beside a bare engine and the conventional pipeline, in one run.

python benchmarks/gpu.py PICTURES [CASE...]

YOLOv3 has its official weights if they are on disk, and seeded ones otherwise.
"""

from __future__ import annotations

import argparse
import itertools
import logging
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import cv2
import numpy as np
from baselines import Plain
from command_line import DOG

from yolotrt import Detector, timing
from yolotrt.darknet.catalog import BUILT_IN, find_weights
from yolotrt.darknet.model import Model, load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.files import cache_dir
from yolotrt.media import list_pictures
from yolotrt.pipeline import LONG
from yolotrt.quantization import calibrate
from yolotrt.regression.seeded import write_weights
from yolotrt.vision.pictures import read_picture

Frames = list[np.ndarray]


@cache
def yolov3() -> Model:
    weights = find_weights("yolov3") or cache_dir() / "seeded-yolov3.weights"
    if not weights.exists():
        write_weights(read_cfg(BUILT_IN["yolov3"].cfg), weights, 0, "pjreddie")
    return load_model("yolov3", weights)


@cache
def detector(precision: str) -> Detector:
    return Detector(yolov3(), runtime="tensorrt", precision=precision)


def show(label: str, call, frames: Frames, count: int = 1000) -> float:
    median, p99 = np.percentile(timing.latencies(call, frames, count), [50, 99])
    print(f"{label:44}{median:7.3f} ms, p99 {p99 / median:.2f} times that")
    return median


def fp16(frames: Frames) -> None:
    detect = detector("fp16")
    for conf in (0.5, 0.005):
        found = np.mean([len(detect(frame, conf=conf)) for frame in frames])
        show(f"fp16, conf {conf}, {found:.0f} detections", partial(detect, conf=conf), frames)
    show("fp16, 1080p", detect, [cv2.resize(frame, (1920, 1080)) for frame in frames])
    print("stages:", {k: round(ms, 3) for k, ms in timing.stages(detect, frames, 300).items()})


def conventional(frames: Frames) -> None:
    ours = show("fp16", detector("fp16"), frames)
    with Plain(yolov3(), "fp16") as plain:
        theirs = show("fp16, conventional pipeline", plain.conventional, frames, 500)
        show("fp16, bare engine", plain.bare, frames, 500)
    print(f"{theirs / ours:.2f} times the conventional pipeline")


def fp32(frames: Frames) -> None:
    show("fp32", detector("fp32"), frames, 200)
    with Plain(yolov3(), "fp32") as plain:
        plain.fill(frames)
        show("fp32, bare engine", plain.bare, frames, 200)


def fp32_stream(frames: Frames) -> None:
    print(f"stream, fp32: {timing.throughput(detector('fp32'), frames, 1280):,.0f} frames/s")


def tiny(frames: Frames) -> None:
    with Detector("yolov3-tiny", runtime="tensorrt", precision="fp16") as detect:
        show("yolov3-tiny, fp16", detect, frames)


def stream(frames: Frames) -> None:
    print(f"stream, fp16: {timing.throughput(detector('fp16'), frames, 6400):,.0f} frames/s")
    large = [cv2.resize(frame, (1920, 1080)) for frame in frames]
    print(f"stream, 1080p: {timing.throughput(detector('fp16'), large, 3200):,.0f} frames/s")
    with Plain(yolov3(), "fp16", 32) as plain:
        plain.fill(frames)
        print(f"{32e3 / show('bare engine, batch 32', plain.bare, frames, 150):,.0f} frames/s")


def int8(frames: Frames) -> None:
    """With every layer that can be in INT8, as seeded weights have no accuracy to guard."""
    saved = cache_dir() / "benchmark-calibration.json"
    calibrate(yolov3(), frames, "cpu", budget=100).save(saved)
    with Detector(yolov3(), runtime="tensorrt", precision="int8", calibration=saved) as detect:
        show("int8", detect, frames)
        ours, half = (timing.throughput(d, frames, 6400) for d in (detect, detector("fp16")))
    print(f"stream, int8: {ours:,.0f} frames/s, {ours / half:.2f} times fp16's {half:,.0f}")


def threads(frames: Frames) -> None:
    def work(_: int) -> list:
        return [detector("fp16")(frame).confidence.tobytes() for frame in frames * 60]

    expected = work(0)
    for count in (1, 8):
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(work, range(count)))
            start = time.perf_counter()
            same = all(result == expected for result in pool.map(work, range(count)))
            rate = count * len(expected) / (time.perf_counter() - start)
        print(f"{count} threads: {rate:,.0f} frames/s; identical results: {same}")


def memory(frames: Frames) -> None:
    detect = detector("fp16")
    conf = 0.005
    while (candidates := len(detect(frames[0], conf=conf, iou=1))) < 100_000:
        conf /= 1.5
    tracemalloc.start()
    detect(frames[0], conf=conf)
    print(f"{candidates:,} candidates: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB at peak")
    tracemalloc.stop()
    show("and their time", partial(detect, conf=conf), frames[:1], 3)
    detect.batch(frames[:1] * LONG)  # loads, or builds, the engine for long inputs
    start, many = time.perf_counter(), list(itertools.islice(itertools.cycle(frames), 100_000))
    for count, _ in enumerate(detect.stream(many), 1):
        if count in (5000, 25_000, 50_000, 100_000):
            rate = count / (time.perf_counter() - start)
            used = ", ".join(f"{k} {mb:,.0f} MB" for k, mb in timing.memory(detect).items())
            print(f"after {count:,} frames, at {rate:,.0f} a second: {used}")


def start(frames: Frames) -> None:
    detector("fp16")
    command = [sys.executable, "-m", "yolotrt", "detect", DOG, "--precision", "fp16"]
    command += ["--weights", yolov3().weights]
    run = partial(subprocess.run, capture_output=True, check=True)
    show("the detect command, with a cached engine", run, [command], 2)


CASES = {
    case.__name__: case
    for case in (fp16, conventional, fp32, tiny, stream, fp32_stream, int8, threads, memory, start)
}

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", help="a folder of photographs, which are resized to 768x576")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    args = parser.parse_args()
    photographs = [cv2.resize(read_picture(p), (768, 576)) for p in list_pictures([args.pictures])]
    for case in args.cases or CASES:
        CASES[case](photographs)
