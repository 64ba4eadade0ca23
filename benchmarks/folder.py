"""Pictures a second and resident memory of `detect` over a folder of JPEGs."""

from __future__ import annotations

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from command_line import DOG, detect, parser_for, rate, times_of

DISTINCT = 16
DECODED = 4000


def fill(folder: Path, count: int) -> float:
    """Hard links to a few shifted copies of the sample picture. Gives their mean size in kB."""
    dog = cv2.imread(str(DOG))
    assert dog is not None
    originals = [folder / f"{number:07}.jpg" for number in range(min(count, DISTINCT))]
    for number, path in enumerate(originals):
        cv2.imwrite(str(path), np.roll(dog, 4 * number, axis=1), [cv2.IMWRITE_JPEG_QUALITY, 90])
    for number in range(DISTINCT, count):
        os.link(originals[number % DISTINCT], folder / f"{number:07}.jpg")
    return float(np.mean([path.stat().st_size for path in originals])) / 1e3


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--count", type=int, default=10_000, help="default: 10,000")
    args, passed_on = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        size = fill(Path(folder), args.count)
        run = detect([folder, *passed_on], args.count, args.cores)
        with ThreadPoolExecutor(cores := len(os.sched_getaffinity(0))) as pool:
            paths = islice(Path(folder).iterdir(), DECODED)
            decoded = pool.map(lambda path: cv2.imread(str(path)).size, paths)
            decoding = rate(times_of(decoded))
    print(f"{args.count:,} JPEGs of 768x576 and {size:.0f} kB, {cores} cores")
    print(f"start to first result  {run.times[0]:.2f} s")
    print(f"after the first fifth  {rate(run.times):,.0f} pictures/s")
    print(f"decoding alone         {decoding:,.0f} pictures/s")
    print("resident MB at 20, 40, 60, 80, 95%  " + " ".join(f"{mb:.0f}" for mb in run.resident))


if __name__ == "__main__":
    main()
