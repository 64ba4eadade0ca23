"""`compat.dnn.DetectionModel` on the CPU beside OpenCV 4's own, in one run.

python benchmarks/dnn.py [MODEL ...]
"""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from yolotrt.compat import dnn
from yolotrt.darknet.model import load_model

DOG = Path(__file__).resolve().parent.parent / "samples" / "dog.jpg"
ROUNDS, FRAMES = 30, 5
"""Short turns, so that a change in the machine's speed falls on every side alike."""


def compare(name: str) -> str:
    model, frame = load_model(name), cv2.imread(str(DOG))
    sides = [
        side.DetectionModel(str(model.weights), str(model.cfg)) for side in (cv2.dnn, dnn, dnn)
    ]
    sides[1].enableWinograd(True), sides[2].enableWinograd(False)
    for side in sides:
        side.setPreferableTarget(dnn.DNN_TARGET_CPU)
        side.setInputParams(1 / 255, (model.spec.width, model.spec.height), swapRB=True)
    first = [side.detect(frame, 0.25, 0.45) for side in sides]
    np.testing.assert_array_equal(first[0][0], first[1][0])
    np.testing.assert_allclose(first[0][1], first[1][1], rtol=0, atol=1e-4)

    times: list[list[float]] = [[], [], []]
    for _ in range(ROUNDS):
        for side, taken in zip(sides, times, strict=True):
            time.sleep(0.2)  # lets the other one's threads stop spinning
            for _ in range(FRAMES):
                started = time.perf_counter()
                side.detect(frame, 0.25, 0.45)
                taken.append(1000 * (time.perf_counter() - started))
    theirs, winograd, direct = np.median(times, axis=1)
    return (
        f"{model.name}: OpenCV {theirs:.1f} ms; yolotrt {winograd:.1f} ms"
        f" ({theirs / winograd:.2f}x) with Winograd's method, and {direct:.1f} ms"
        f" ({theirs / direct:.2f}x) without"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["yolov3-tiny", "yolov4-tiny"])
    models = parser.parse_args().models
    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        sys.exit("OpenCV 5 cannot read Darknet's files; pip install 'opencv-python-headless<5'")
    print(f"OpenCV {cv2.__version__}, {cv2.getNumThreads()} threads")
    for name in models:
        print(compare(name))
