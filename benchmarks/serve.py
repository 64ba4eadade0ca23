"""`yolotrt serve` under load, beside a plain threaded server round the conventional pipeline.

python benchmarks/serve.py --precision fp16 [--weights FILE] [--seconds N]

The options that are not its own go to `serve`. Each client keeps one connection on loopback, and
sends its next 768x576 JPEG as soon as it has an answer. Every answer is checked.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import re
import selectors
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import SimpleQueue
from urllib.parse import urlsplit

import cv2
import numpy as np
from command_line import DOG

from yolotrt import Detections, Detector
from yolotrt.cli import options

DISTINCT, CLIENTS, PROCESSES = 16, 64, 4
PLAIN_PIPELINES = 4
"""A conventional pipeline serves one thread at a time, so the plain server has a pool of them."""
WARM_UP_SECONDS = 1.0

Answers = Counter[tuple[int, int, bytes]]
"""How often each picture got each status and body."""


def pictures() -> list[bytes]:
    """Shifted copies of the sample picture, so that an answer fits only its own request."""
    dog, quality = cv2.imread(str(DOG)), [cv2.IMWRITE_JPEG_QUALITY, 90]
    shifted = (np.roll(dog, 16 * number, axis=1) for number in range(DISTINCT))
    return [cv2.imencode(".jpg", pixels, quality)[1].tobytes() for pixels in shifted]


def clients(port: int, count: int, jpegs: list[bytes], seconds: float) -> tuple[list, Answers]:
    """Runs `count` clients in this process. Gives the latencies of the 200s after the warm-up."""
    head = b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    requests = [head % len(jpeg) + jpeg for jpeg in jpegs]
    selector, latencies, answers = selectors.DefaultSelector(), [], Answers()

    def send(connection: socket.socket, number: int) -> None:
        state = number % len(jpegs), time.perf_counter(), bytearray()
        selector.register(connection, selectors.EVENT_READ, state)
        connection.sendall(requests[state[0]])

    connections = [socket.create_connection(("127.0.0.1", port)) for _ in range(count)]
    start = time.perf_counter() + WARM_UP_SECONDS
    for number, connection in enumerate(connections):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        send(connection, number)
    while selector.get_map():
        ready = selector.select(60)
        assert ready, "no answer for a minute"
        for (connection, _, _, (number, sent, received)), _ in ready:
            received += (chunk := connection.recv(1 << 16))
            assert chunk, "the server closed a connection"
            header, _, body = bytes(received).partition(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", header)
            if not body or len(body) < int(length[1]):
                continue
            now, status = time.perf_counter(), int(header[9:12])
            answers[number, status, body] += 1
            if status == 200 and start <= now < start + seconds:
                latencies.append(now - sent)
            selector.unregister(connection)
            if now < start + seconds:
                send(connection, number + 1)
            else:
                connection.close()
    return latencies, answers


def is_right(body: bytes, wanted: list[Detections], number: int) -> bool:
    """Whether the answer is nearest to its own picture's detections, and mostly the same.

    Engines for different batch sizes round differently in fp16, which can change what NMS keeps.
    """
    rows = json.loads(body)["detections"]
    found = np.array([[*row["xyxy"], 1000 * row["class_id"]] for row in rows]).reshape(-1, 5)

    def share(other: Detections) -> float:
        if not (len(found) and len(other)):
            return float(len(found) == len(other))
        gaps = np.abs(found[:, None] - np.column_stack([other.xyxy, 1000 * other.class_id]))
        return (gaps.max(2).min(1) < 4).sum() / max(len(found), len(other))

    shares = [share(other) for other in wanted]
    return shares[number] >= max(0.5, *shares)


def load(label: str, port: int, count: int, jpegs, seconds: float, wanted=None) -> float:
    processes = min(PROCESSES, count)
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        results = pool.starmap(clients, [(port, count // processes, jpegs, seconds)] * processes, 1)
    latencies = 1000 * np.concatenate([latencies for latencies, _ in results])
    tally: Counter[str] = Counter()
    for (number, status, body), times in sum(
        (answers for _, answers in results), Answers()
    ).items():
        wrong = status == 200 and wanted and not is_right(body, wanted, number)
        tally["WRONG" if wrong else str(status)] += times
    median, p99 = np.percentile(latencies, [50, 99])
    rate = len(latencies) / seconds
    print(
        f"{label:28}{rate:7,.0f} a second, median {median:.2f} ms, p99 {p99:.1f} ms, {dict(tally)}"
    )
    return rate


@contextmanager
def server(*command: str) -> Iterator[tuple[int, int]]:
    """The port and the process id of a server that prints its URL."""
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield urlsplit(process.stdout.readline()).port or sys.exit("no server"), process.pid
        finally:
            process.terminate()


def plain_server(args: argparse.Namespace) -> None:
    """A thread for each connection, `cv2.imdecode`, and on the CPU the library call."""
    if args.runtime == "cpu":
        context, calls = nullcontext(), [options.detector_from(args)] * PLAIN_PIPELINES
    else:
        from baselines import Plain

        from yolotrt.runtimes.gpu.driver import Context

        model, context, precision = options.model_from(args), Context(0), args.precision or "fp32"
        calls = [Plain(model, precision).conventional for _ in range(PLAIN_PIPELINES)]
    pool: SimpleQueue = SimpleQueue()
    for call in calls:
        pool.put(call)

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            data = self.rfile.read(int(self.headers["Content-Length"]))
            pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
            found = (detect := pool.get())(pixels)
            pool.put(detect)
            body = json.dumps({"detections": found.to_dicts()}).encode()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def handle(self) -> None:
            with context:
                super().handle()

    ThreadingHTTPServer.request_queue_size = 4 * CLIENTS
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as plain:
        print(f"http://127.0.0.1:{plain.server_port}", flush=True)
        plain.serve_forever()


def main() -> None:
    own = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    own.add_argument("--seconds", type=float, default=4, help="of the main load (default: 4)")
    own.add_argument("--plain", action="store_true", help="be the plain server")
    parser = argparse.ArgumentParser(description=__doc__, parents=[own])
    options.add_model_options(parser)
    options.add_runtime_options(parser)
    options.add_threshold_options(parser)
    args, passed_on = parser.parse_args(), own.parse_known_args()[1]
    if args.plain:
        return plain_server(args)
    jpegs, seconds = pictures(), args.seconds
    with Detector(**options.detector_options(args)) as detector:
        wanted, times = [detector(jpeg) for jpeg in jpegs], []
        end = time.perf_counter() + 1
        while (before := time.perf_counter()) < end:
            detector(jpegs[len(times) % DISTINCT])
            times.append(time.perf_counter() - before)
        size, found = np.mean([len(jpeg) for jpeg in jpegs]), np.mean([len(w) for w in wanted])
        print(f"{detector.description}, {os.cpu_count()} cores")
        print(f"JPEGs of 768x576 and {size / 1e3:.0f} kB, with {found:.0f} detections")
        print(f"{'the library call':28}median {1000 * np.median(times):.2f} ms")
    with server("-m", "yolotrt", "serve", "--port", "0", *passed_on) as (port, process):
        load("serve, 1 client", port, 1, jpegs, 1, wanted)
        ours = load(f"serve, {CLIENTS} clients", port, CLIENTS, jpegs, seconds, wanted)
        load(f"serve, {10 * CLIENTS} clients", port, 10 * CLIENTS, jpegs, seconds / 2, wanted)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
        print(f"{'serve, peak memory':28}{int(peak[1]) / 1e3:7,.0f} MB" if peak else "")
    with server(__file__, "--plain", *passed_on) as (port, _):
        theirs = load(f"plain server, {CLIENTS} clients", port, CLIENTS, jpegs, seconds / 2)
    print(f"serve answers {ours / theirs:.1f} times as many")


if __name__ == "__main__":
    main()
