"""The process that builds one engine.

On its own, a build can be interrupted, cannot crash the application, and gives its gigabytes back.
It reads a pickled `Job` and writes pickled messages: layer numbers as it reaches them, then a
`Result` or the text of an error.
"""

from __future__ import annotations

import os
import pickle
import re
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

from yolotrt.errors import YoloTrtError
from yolotrt.runtimes.gpu.machine import find_gpus
from yolotrt.runtimes.gpu.tensorrt import versions

_TIMING = re.compile(r"Timing Runner: [^/]*?layer(\d+)/")


class Job(NamedTuple):
    graph: bytes
    precision: str
    device: int = 0
    layouts: tuple[tuple[str, str], ...] = ()
    """The inputs and outputs that are not plain NCHW, with the name of their `TensorFormat`."""
    float32: frozenset[str] = frozenset()
    timings: bytes = b""


class Result(NamedTuple):
    plan: bytes
    timings: bytes


def build(job: Job, reached: Callable[[int], None]) -> Result:
    trt, errors = versions.library(), []

    class Logger(trt.ILogger):  # type: ignore[misc, name-defined]
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.ERROR):
                errors.append(message)
            elif timing := _TIMING.search(message):
                reached(int(timing[1]))

    logger = Logger()
    builder = trt.Builder(logger)
    network = versions.create_network(builder)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(job.graph):
        raise YoloTrtError(str(parser.get_error(0)))
    layouts = dict(job.layouts)
    for tensor in (network.get_input(0), *map(network.get_output, range(network.num_outputs))):
        tensor.allowed_formats = 1 << int(
            getattr(trt.TensorFormat, layouts.get(tensor.name, "LINEAR"))
        )
    config = builder.create_builder_config()
    versions.configure(config, network, job.precision, job.float32)
    timings = None
    if versions.has_timing_cache():
        timings = config.create_timing_cache(job.timings)
        config.set_timing_cache(timings, ignore_mismatch=False)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise YoloTrtError("; ".join(errors[-2:]))
    return Result(bytes(plan), b"" if timings is None else bytes(timings.serialize()))


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keeps what libraries print out of the replies
    job = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()

    def send(message: object) -> None:
        pickle.dump(message, replies)
        replies.flush()

    try:
        context: Any = nullcontext()  # TensorRT-RTX builds without a GPU
        if find_gpus():
            from yolotrt.runtimes.gpu.driver import Context

            context = Context(job.device)
        with context:
            send(build(job, send))
    except Exception as error:
        send(str(error) or repr(error))
    os._exit(0)
