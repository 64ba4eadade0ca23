"""Chooses the command, and turns errors and interruptions into an exit status."""

from __future__ import annotations

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from yolotrt import __version__
from yolotrt.errors import YoloTrtError

COMMANDS = {
    "detect": "find objects in pictures, folders, videos and streams",
    "serve": "answer HTTP requests with detections",
    "detector": "Darknet's own command line: test, demo, map and valid",
    "export": "write the model as an ONNX file",
    "build": "build the engine ahead of use, or into a file that detects by itself",
    "download": "fetch the weights of built-in models",
    "record": "save a real Darknet's detections as a golden file",
    "verify": "check detections against a golden file, or test this machine",
    "compare": "find the stage at which two pipelines depart, and why",
    "eval": "measure mAP",
    "bench": "measure latency, throughput and memory",
    "doctor": "report the driver, GPU, TensorRT and cache, and what to install",
    "cache": "list or clear the cached engines",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="yolotrt", description="Darknet's own detections, on TensorRT."
    )
    parser.add_argument("--version", action="version", version=f"yolotrt {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:  # importing only this command keeps the start quick
            module = importlib.import_module(f"yolotrt.cli.{name}")
            module.add_arguments(command)
    args = parser.parse_args(argv)

    log, handler = logging.getLogger("yolotrt"), logging.StreamHandler(sys.stderr)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        status: int = module.run(args)
        sys.stdout.flush()
        return status
    except YoloTrtError as error:
        print(f"yolotrt: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("yolotrt: out of memory; free some, or lower --size or --batch", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            print(f"yolotrt: {error}", file=sys.stderr)
        _drop_unwritable_output()
        return 141 if isinstance(error, BrokenPipeError) else 1
    finally:
        log.removeHandler(handler)


def _drop_unwritable_output() -> None:
    """Keep Python from failing again, with a traceback, when it flushes at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
