"""The `serve` command."""

from __future__ import annotations

import argparse
import logging
from contextlib import closing
from ipaddress import ip_address
from queue import SimpleQueue

from yolotrt.cli import options
from yolotrt.detector import class_numbers
from yolotrt.errors import YoloTrtError
from yolotrt.pipeline import Job
from yolotrt.serving import Limits

log = logging.getLogger("yolotrt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_runtime_options(parser)
    options.add_threshold_options(parser)
    options.add_classes_option(parser)

    add = parser.add_argument_group("server").add_argument
    add("--host", default="127.0.0.1", help="default: 127.0.0.1, which only this machine reaches")
    add("--port", type=_port, default=8000, help="default: 8000; 0 picks a free one")
    for option, default, meaning in (
        ("--max-requests", Limits.requests, "requests waiting for detections; more get 503"),
        ("--max-bytes", Limits.body_bytes, "bytes in a request's body; more get 413"),
        ("--max-pixels", Limits.pixels, "pixels in a picture; more get 413"),
        ("--timeout", Limits.seconds, "seconds for a client to send a request or take an answer"),
    ):
        add(
            option,
            type=options.count,
            default=default,
            metavar="N",
            help=f"{meaning} (default: {default})",
        )


def run(args: argparse.Namespace) -> int:
    try:
        from yolotrt.serving import app, server
    except ImportError as error:
        raise YoloTrtError(f"{error}; run: pip install 'yolotrt[serve]'") from error

    limits = Limits(args.max_requests, args.max_bytes, args.max_pixels, args.timeout)
    with (
        server.bind(args.host, args.port) as listener,  # before a download or a build
        options.detector_from(args) as detector,
        closing(detector.pipeline.requests()) as requests,
    ):
        probed: SimpleQueue[Job] = SimpleQueue()
        requests.submit(Job(app.PROBE, detector.thresholds()), probed.put)
        probed.get().outcome()
        classes = args.classes and class_numbers(args.classes, detector.names)
        host, port = listener.getsockname()[:2]
        if not ip_address(host).is_loopback:
            log.warning("anyone who can reach %s may use this server: it has no login", host)
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/detect"
        application = app.make_app(detector, requests, limits, classes)
        server.serve(application, listener, limits.seconds, lambda: print(url, flush=True))
    return 0


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError("give a number from 0 to 65535")
    return int(text)
