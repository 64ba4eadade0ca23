"""Chooses the command, and turns errors and interruptions into an exit status."""

from __future__ import annotations

import argparse
import importlib
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from yolotrt import __version__
from yolotrt.errors import Faults, YoloTrtError
from yolotrt.text import printable

log = logging.getLogger("yolotrt")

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

_ENDING_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. A wrong command line raises `SystemExit(2)`."""
    _prepare_standard_streams()
    with _logging_to_stderr():
        try:
            with _signals_as_ctrl_c():
                status = _run(sys.argv[1:] if argv is None else argv)
                sys.stdout.flush()
            return status
        except YoloTrtError as error:
            return _fail(*error.lines if isinstance(error, Faults) else [error])
        except MemoryError:
            return _fail("out of memory; free some, or lower --size or --batch")
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:
            return 141
        except OSError as error:
            return _fail(error)
        finally:
            _drop_unwritable_output()


def _run(argv: Sequence[str]) -> int:
    if "detector" in argv and argv[0] in ("-i", "-nogpu"):  # Darknet takes these first, too
        place = argv.index("detector")
        argv = ["detector", *argv[:place], *argv[place + 1 :]]
    parser = _Parser(prog="yolotrt", description="Darknet's own detections, on TensorRT.")
    parser.add_argument("--version", action="version", version=f"yolotrt {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:  # importing only this command keeps the start quick
            module = importlib.import_module(f"yolotrt.cli.{name}")
            module.add_arguments(command)
    args = parser.parse_args(argv)
    status: int = module.run(args)
    return status


def _fail(*lines: object) -> int:
    for line in lines:
        log.error("yolotrt: %s", line)
    return 1


class _Parser(argparse.ArgumentParser):
    """Takes an option only under its whole name."""

    def _get_option_tuples(self, option_string: str) -> list[Any]:
        # With allow_abbrev=False, argparse would still read `-out_filename` as `-o ut_filename`.
        return []

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


class _OneLine(logging.Formatter):
    """Spells out control characters, since a file's name may hold terminal escapes."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(record.message)


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_OneLine())
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def _signals_as_ctrl_c() -> Iterator[None]:
    """Let `kill`, a service manager and a closed terminal end a run as cleanly as Ctrl-C does."""
    ending = False

    def interrupt(*_: object) -> None:
        nonlocal ending
        # These signals often come in pairs, and the second must not cut the clean-up short.
        if not ending:
            ending = True
            raise KeyboardInterrupt

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _ENDING_SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` has SIGHUP ignored
                    stack.callback(signal.signal, number, signal.signal(number, interrupt))
        yield


def _prepare_standard_streams() -> None:
    """Make printing safe when a stream is closed, or cannot encode a class name."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        # This also takes the free descriptor, which would otherwise go to an output file.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _drop_unwritable_output() -> None:
    """Keep Python from failing again, with a traceback, when it flushes at exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
