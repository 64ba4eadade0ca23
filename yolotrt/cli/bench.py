"""`bench`: latency, throughput, time by stage and memory."""

from __future__ import annotations

import io
import json
from argparse import ArgumentParser, Namespace
from importlib import resources
from typing import Any

import numpy as np
from PIL import Image

from yolotrt import timing
from yolotrt.cli import options
from yolotrt.errors import YoloTrtError
from yolotrt.media import list_pictures
from yolotrt.vision.pictures import read_picture

_MOST_PICTURES = 16
_SECONDS = 1.5
"""Of each measure, when no count is given."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "pictures",
        nargs="*",
        metavar="PICTURE",
        help=f"files or folders, of which {_MOST_PICTURES} pictures are used (default: a made one)",
    )
    parser.add_argument("--count", type=int, metavar="N", help="calls for each measure")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    options.add_model_options(parser)
    options.add_runtime_options(parser)
    options.add_threshold_options(parser)


def run(args: Namespace) -> int:
    if args.count is not None and not 1 <= args.count <= 10_000_000:
        raise YoloTrtError(f"--count is {args.count}; give a number from 1 to 10,000,000")
    files: list[Any] = list_pictures(args.pictures)[:_MOST_PICTURES] if args.pictures else []
    if not files:
        pattern = resources.files("yolotrt.regression.selftest").joinpath("wide.png").read_bytes()
        jpeg = io.BytesIO()
        Image.open(io.BytesIO(pattern)).convert("RGB").resize((768, 576)).save(jpeg, "JPEG")
        files = [jpeg.getvalue()]
    pictures = [read_picture(file) for file in files]
    with options.detector_from(args) as detector:
        count = (
            args.count or int(_SECONDS * 1e3 / timing.latencies(detector, pictures, 3).min()) + 3
        )
        times = timing.latencies(detector, pictures, count)
        percentiles = np.percentile(times, [50, 90, 99]).tolist()
        decode = float(np.median(timing.latencies(read_picture, files, min(count, 50))))
        report: dict[str, Any] = {
            "setup": detector.description,
            "count": count,
            "detections": float(np.mean([len(detector(picture)) for picture in pictures])),
            "latency_ms": dict(zip(("median", "p90", "p99"), percentiles, strict=True)),
            "stages_ms": {"decode": decode, **timing.stages(detector, pictures, count // 4 + 1)},
            "pictures_per_second": timing.throughput(detector, pictures, count),
            "memory_mb": timing.memory(detector),
        }
    if args.format == "json":
        print(json.dumps(report))
        return 0

    def listed(measure: str, form: str) -> str:
        return ", ".join(f"{name} {form.format(x)}" for name, x in report[measure].items())

    print(f"input       {count} decoded pictures, {report['detections']:.1f} detections each")
    print(f"latency     {listed('latency_ms', '{:.3f} ms')}")
    print(f"stream      {report['pictures_per_second']:,.1f} pictures/s")
    print(f"stages      {listed('stages_ms', '{:.3f} ms')}")
    print(f"memory      {listed('memory_mb', '{:,.0f} MB')}")
    return 0
