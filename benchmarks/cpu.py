"""yolov3-tiny on the CPU beside OpenCV 4's `DetectionModel`, in one run.

python benchmarks/cpu.py PICTURES
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from functools import partial

import cv2
import numpy as np
from command_line import DOG

from yolotrt import Detector, timing
from yolotrt.media import list_pictures
from yolotrt.vision.pictures import read_picture

ROUNDS = 7

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", help="a folder of photographs, which are resized to 768x576")
    paths = list_pictures([parser.parse_args().pictures])
    frames = [cv2.resize(read_picture(path), (768, 576)) for path in paths]
    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        sys.exit("OpenCV 5 cannot read Darknet's files; pip install 'opencv-python-headless<5'")
    detect = Detector("yolov3-tiny", runtime="cpu")
    peer = cv2.dnn.DetectionModel(str(detect.model.weights), str(detect.model.cfg))
    peer.setInputParams(1 / 255, (416, 416), swapRB=True)
    calls = {"yolotrt": detect, "OpenCV": lambda frame: peer.detect(frame, 0.5, 0.45)}
    times = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(0.3)  # lets the other one's threads stop spinning
            times[name] += timing.latencies(call, frames, 30).tolist()
    ours, theirs = map(np.median, times.values())
    print(f"yolotrt {ours:.1f} ms, OpenCV {cv2.__version__} {theirs:.1f} ms: {theirs / ours:.2f}x")
    print("stages:", {k: round(ms, 2) for k, ms in timing.stages(detect, frames, 50).items()})
    print(f"stream: {timing.throughput(detect, frames, 200):.0f} frames/s")
    command = [
        sys.executable,
        "-m",
        "yolotrt",
        "detect",
        DOG,
        "--model=yolov3-tiny",
        "--runtime=cpu",
    ]
    run = partial(subprocess.run, capture_output=True, check=True)
    print(f"the detect command: {np.median(timing.latencies(run, [command], 5)) / 1e3:.2f} s")
