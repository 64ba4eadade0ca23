"""Count the objects of each class in every frame of a video, camera or stream, as CSV.

python samples/count_video.py street.mp4 --classes person car > counts.csv
"""

import argparse
import csv
import sys
from collections import Counter

from yolotrt import Detector, YoloTrtError


def count(detector: Detector, source: str) -> None:
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["frame", "seconds", "class", "count"])
    most: Counter[str] = Counter()
    try:
        for frame, found in detector.scan(source, progress=True, images=False):
            counts = Counter(found.class_name.tolist())
            most |= counts
            seconds = "" if frame.time is None else f"{frame.time:.3f}"
            table.writerows([frame.index, seconds, *row] for row in sorted(counts.items()))
            sys.stdout.flush()
    except KeyboardInterrupt:  # the way to end a live source
        pass
    for name, number in sorted(most.items()):
        print(f"{name}: at most {number} at once", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description="Count the objects in every frame.")
    parser.add_argument("source", help="a video file, a stream URL or a camera number")
    parser.add_argument("--model", default="yolov3-tiny")
    parser.add_argument("--classes", nargs="+", help="the names to count (default: all)")
    args = parser.parse_args()
    try:
        with Detector(args.model, classes=args.classes) as detector:
            count(detector, args.source)
    except YoloTrtError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
