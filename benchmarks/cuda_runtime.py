"""The cuda runtime's speed, start and exactness, beside TensorRT's fp32 if that can run.

python benchmarks/cuda_runtime.py PICTURES [CASE...]

A model has its official weights if they are on disk, and seeded ones otherwise.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from command_line import DOG
from PIL import Image

from yolotrt import Detector, YoloTrtError, timing
from yolotrt.darknet.catalog import BUILT_IN, find_weights
from yolotrt.darknet.network import read_cfg
from yolotrt.files import cache_dir
from yolotrt.media import list_pictures
from yolotrt.regression import verify
from yolotrt.regression.seeded import write_weights
from yolotrt.runtimes import why_not
from yolotrt.vision.pictures import read_picture

ROOT = Path(__file__).resolve().parent.parent
Frames = list[np.ndarray]


def weights(name: str) -> Path:
    path = find_weights(name) or cache_dir() / f"seeded-{name}.weights"
    if not path.exists():
        fork = "alexeyab" if name.startswith("yolov4") else "pjreddie"
        write_weights(read_cfg(BUILT_IN[name].cfg), path, 0, fork)
    return path


def speed(name: str, frames: Frames, size: str | None = None, runtime: str = "cuda") -> None:
    if reason := why_not(runtime):
        print(reason)
        return
    with Detector(name, weights(name), size=size, runtime=runtime) as detect:
        one = np.median(timing.latencies(detect, frames, 300))
        rate = timing.throughput(detect, frames, 1920)
        print(f"{detect.spec}, {runtime}: one frame {one:.2f} ms; stream {rate:,.0f} frames/s")


def start(frames: Frames) -> None:
    command = [sys.executable, "-m", "yolotrt", "detect", DOG, "--runtime", "cuda"]
    command += ["--weights", weights("yolov3")]
    with tempfile.TemporaryDirectory() as cache:
        for state in ("an empty", "a warm"):
            environment, began = {**os.environ, "YOLOTRT_CACHE": cache}, time.perf_counter()
            subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
            print(f"the detect command, with {state} cache: {time.perf_counter() - began:.1f} s")


def goldens(frames: Frames) -> None:
    for path in sorted(ROOT.glob("tests/goldens/*.json")):
        try:
            result = verify(path, runtime="cuda")
        except YoloTrtError as error:
            print(f"{path.stem}: {error}")
            continue
        largest = max(check.match.score_error for check in result.pictures if check.match)
        verdict = "passes" if result else "FAILS"
        print(f"{path.stem} {verdict}; the largest error in score is {largest:.1e}")


CASES = {
    **{name: partial(speed, name) for name in ("yolov3", "yolov4", "yolov3-tiny", "yolov4-tiny")},
    "non-square": partial(speed, "yolov3", size="608x352"),
    "tensorrt": partial(speed, "yolov3", runtime="tensorrt"),
    "start": start,
    "goldens": goldens,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", help="a folder of photographs, which are resized to 768x576")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    args = parser.parse_args()
    pictures = (Image.fromarray(read_picture(path)) for path in list_pictures([args.pictures]))
    photographs = [np.array(picture.resize((768, 576))) for picture in pictures]
    for case in args.cases or CASES:
        CASES[case](photographs)
