"""Runs `detect` as a user does, and times the results as they come out of its pipe."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

DOG = Path(__file__).resolve().parent.parent / "samples" / "dog.jpg"
WARM_UP = 0.2
"""The share of the results that counts as start-up and not towards a rate."""


@dataclass
class Run:
    times: list[float]
    """Of each result, in seconds from starting the process."""
    resident: list[float]
    """Megabytes after each fifth of the results, the last just before the end."""


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, epilog="Other options go to detect.", allow_abbrev=False
    )
    parser.add_argument("--cores", type=int, help="hold detect to this many (default: all)")
    return parser


def times_of(results: Iterable[object]) -> list[float]:
    return [time.perf_counter() for _ in results]


def rate(times: list[float]) -> float:
    """Results a second after the warm-up, from the time of each."""
    first = int(WARM_UP * len(times))
    return (len(times) - 1 - first) / (times[-1] - times[first])


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


@contextmanager
def started(arguments: Sequence[object], cores: int | None) -> Iterator[subprocess.Popen[bytes]]:
    """`detect` with JSON output, on the first `cores` of ours."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = ["taskset", "-c", allowed, sys.executable, "-m", "yolotrt", "detect", *arguments]
    with subprocess.Popen([*map(str, command), "--format=json"], stdout=subprocess.PIPE) as process:
        yield process


def detect(arguments: Sequence[object], count: int, cores: int | None = None) -> Run:
    marks = [count * share // 100 for share in (20, 40, 60, 80, 95)]
    run, start = Run([], []), time.perf_counter()
    with started(arguments, cores) as process:
        for _ in process.stdout:
            run.times.append(time.perf_counter() - start)
            if len(run.times) in marks:
                run.resident.append(resident_megabytes(process.pid))
    if process.returncode or len(run.times) != count:
        sys.exit(
            f"detect gave {len(run.times)} results of {count}, and status {process.returncode}"
        )
    return run
