"""Frames a second of video files through `detect`."""

from __future__ import annotations

import tempfile
from functools import cache
from itertools import cycle, islice
from pathlib import Path

from clips import make_clip
from command_line import detect, parser_for


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--files", type=int, default=16, help="default: 16")
    parser.add_argument("--frames", default="1800", help="multiples of 60, with commas between")
    parser.add_argument("--sizes", default="1920x1080", help="one or more, with commas between")
    parser.add_argument("--codec", choices=("h264", "hevc"), default="h264")
    parser.add_argument("--container", choices=("mp4", "mkv", "ts"), default="mp4")
    args, passed_on = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:

        @cache
        def clip(size: str, frames: int) -> Path:
            path = Path(folder, f"{size}-{frames}.{args.container}")
            return make_clip(path, size, args.codec, frames)

        lengths = [*islice(cycle(map(int, args.frames.split(","))), args.files)]
        clips, count = map(clip, cycle(args.sizes.split(",")), lengths), sum(lengths)
        times = detect([*clips, *passed_on], count, args.cores).times
    # Later files' results come in bursts, so only the whole span gives a fair rate.
    print(
        f"{args.files} x {args.frames} frames of {args.sizes} {args.codec}:"
        f" {count / (times[-1] - times[0]):,.0f} frames/s from the first result to the last,"
        f" after {times[0]:.1f} s of start-up"
    )


if __name__ == "__main__":
    main()
