"""Runs `detect` as a user does, and times the results as they come out of its pipe."""

from __future__ import annotations

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from yolotrt.cli import options

DOG = Path(__file__).resolve().parent.parent / "samples" / "dog.jpg"
WARM_UP = 0.2
"""The share of the results that counts as start-up and not towards a rate."""


@dataclass
class Run:
    first_result: float
    """Seconds from starting the process."""
    rate: float
    resident: list[float]
    """Megabytes after each fifth of the results, the last just before the end."""


def arguments(description: str, count: int, **more: str) -> tuple[argparse.Namespace, list[str]]:
    """The parsed command line, and the part of it that is for `detect`."""
    own = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    own.add_argument("--count", type=int, default=count, help=f"default: {count}")
    for name, meaning in more.items():
        own.add_argument(f"--{name}", help=meaning)
    parser = argparse.ArgumentParser(description=description, parents=[own])
    options.add_model_options(parser)
    options.add_runtime_options(parser)
    options.add_threshold_options(parser)
    return parser.parse_args(), own.parse_known_args()[1]


def times_of(results: Iterable[object]) -> list[float]:
    return [time.perf_counter() for _ in results]


def rate(times: list[float]) -> float:
    """Results a second, from the time of each."""
    first = int(WARM_UP * len(times))
    return (len(times) - 1 - first) / (times[-1] - times[first])


def detect(source: Path, passed_on: list[str], count: int) -> Run:
    command = [sys.executable, "-m", "yolotrt", "detect", str(source), "--format", "json"]
    marks = [count * share // 100 for share in (20, 40, 60, 80, 95)]
    times: list[float] = []
    resident: list[float] = []
    started = time.perf_counter()
    with subprocess.Popen([*command, *passed_on], stdout=subprocess.PIPE) as process:
        assert process.stdout
        for _ in process.stdout:
            times.append(time.perf_counter())
            if len(times) in marks:
                pages = Path(f"/proc/{process.pid}/statm").read_text().split()[1]
                resident.append(int(pages) * resource.getpagesize() / 1e6)
    if process.returncode or len(times) != count:
        sys.exit(f"detect gave {len(times)} results of {count}, and status {process.returncode}")
    return Run(times[0] - started, rate(times), resident)
