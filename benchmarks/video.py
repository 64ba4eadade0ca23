"""Frames a second of a video through `detect`, beside decoding alone and detection alone."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from command_line import DOG, arguments, detect, rate, times_of

from yolotrt.cli.options import detector_from
from yolotrt.media.video import open_capture

FRAMES_HELD = 32
ROUNDS = 5
"""Of all the measures in turn, since a shared machine's speed drifts."""


def film(path: Path, count: int, width: int, height: int) -> None:
    """A slow pan over the sample picture, as MPEG-4, which OpenCV's wheels can write."""
    dog = cv2.imread(str(DOG))
    assert dog is not None
    wide = cv2.resize(dog, (width + 200, height))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (width, height))
    for number in range(count):
        left = abs(2 * number % 400 - 200)
        writer.write(np.ascontiguousarray(wide[:, left : left + width]))
    writer.release()


def decoded(capture: Any) -> Iterator[Any]:
    while (frame := capture.read()[1]) is not None:
        yield frame


def main() -> None:
    args, passed_on = arguments(
        __doc__, count=1500, video="a video file, or the size of one to make (default: 1280x720)"
    )
    with tempfile.TemporaryDirectory() as folder:
        if not (path := Path(args.video or "1280x720")).is_file():
            width, height = map(int, path.name.split("x"))
            film(path := Path(folder, "pan.mp4"), args.count, width, height)
        held = list(itertools.islice(decoded(cv2.VideoCapture(str(path))), FRAMES_HELD))
        rounds = []
        with detector_from(args) as detector:
            for _ in range(ROUNDS):
                plain, tuned = (
                    times_of(decoded(o(str(path)))) for o in (cv2.VideoCapture, open_capture)
                )
                count = len(plain)
                run = detect(path, passed_on, count)
                detection = times_of(detector.stream([held[n % len(held)] for n in range(count)]))
                rounds.append([rate(plain), rate(tuned), rate(detection), run.rate])
                print("a round:", *(f"{one:,.0f}" for one in rounds[-1]), flush=True)
    print(f"{count:,} frames of {held[0].shape[1]}x{held[0].shape[0]}; rates after the first fifth")
    labels = ("decoding, OpenCV's defaults", "decoding, our threads", "detection", "command line")
    for label, rates in zip(labels, np.transpose(rounds), strict=True):
        print(f"{label:30}{np.median(rates):9,.1f} frames/s, the median of the rounds")
    *decoding, detection_alone, ours = np.median(rounds, axis=0)
    print(f"{ours / min(max(decoding), detection_alone):.1%} of the slower stage at its best")
    print(f"start to first result  {run.first_result:.2f} s")


if __name__ == "__main__":
    main()
