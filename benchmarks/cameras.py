"""Drops, latency and memory of `detect` on many RTSP cameras. It needs the `mediamtx` server."""

from __future__ import annotations

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import msgspec
import numpy as np
from clips import FPS, make_clip, shifted
from command_line import parser_for, resident_megabytes, started

ADDRESS = "127.0.0.1:18554"
SERVER = f"""
logLevel: error
rtspAddress: {ADDRESS}
rtspTransports: [tcp]
rtmp: no
hls: no
webrtc: no
srt: no
paths: {{all_others: }}
"""
STREAMS = 10
"""The cameras share this many streams, which are out of step with each other."""
CLIP_SECONDS = 2
UP_SECONDS, DOWN_SECONDS = 20, 4


class Line(msgspec.Struct):
    source: str
    frame: int
    received: float


def publish(clip: Path, number: int, flaky: bool) -> None:
    """Send the clip round and round in real time. A flaky stream keeps ending and returning."""
    time.sleep(number * (CLIP_SECONDS + 1 / FPS) / STREAMS)
    with av.open(str(clip)) as file:
        packets = [packet for packet in file.demux(video=0) if packet.size]
        while True:
            url, start = f"rtsp://{ADDRESS}/{number}", time.monotonic()
            with av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as server:
                stream = server.add_stream_from_template(file.streams.video[0])
                frames = range(UP_SECONDS * FPS) if flaky else itertools.count()
                for frame in frames:
                    time.sleep(max(start + frame / FPS - time.monotonic(), 0))
                    lap, at = divmod(frame, len(packets))
                    server.mux(shifted(packets[at], Fraction(lap * CLIP_SECONDS), stream))
            time.sleep(DOWN_SECONDS)


def print_memory(seconds: float, host: float) -> None:
    gpu = subprocess.getoutput("nvidia-smi --query-gpu=memory.used --format=csv,noheader")
    print(f"{seconds:4.0f} s: host {host:,.0f} MB, GPU {gpu}")


def watch(process: subprocess.Popen[bytes], warm_up: float, seconds: float) -> None:
    """Count from `warm_up` seconds after the first result."""
    decode = msgspec.json.Decoder(Line).decode
    numbers, delays, start, samples = defaultdict(list), [], None, 0
    for text in process.stdout:
        now, line = time.time(), decode(text)
        start = start or now + warm_up
        if now < start:
            continue
        numbers[line.source].append(line.frame)
        delays.append(now - line.received)
        if now >= start + samples * seconds / 5:
            samples += 1
            memory = (now - start, resident_megabytes(process.pid))
            threading.Thread(target=print_memory, args=memory).start()
        if now > start + seconds:
            break
    else:
        sys.exit(f"detect ended early, with status {process.wait()}")
    process.send_signal(signal.SIGINT)
    process.stdout.read()
    sent = sum(frames[-1] - frames[0] + 1 for frames in numbers.values())
    rates = sorted(len(frames) / seconds for frames in numbers.values())
    median, p99 = np.percentile(delays, [50, 99]) * 1e3
    print(
        f"{len(numbers)} cameras, {len(delays) / seconds:,.0f} results/s ({rates[0]:.1f} to"
        f" {rates[-1]:.1f} each), {1 - len(delays) / sent:.2%} dropped; from arrival to result,"
        f" median {median:.0f} ms and p99 {p99:.0f} ms"
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--cameras", type=int, default=90, help="default: 90")
    parser.add_argument("--seconds", type=float, default=30, help="default: 30")
    parser.add_argument("--warm-up", type=float, default=10, help="seconds (default: 10)")
    parser.add_argument("--flaky", action="store_true", help="a tenth keep dropping and returning")
    args, passed_on = parser.parse_known_args()
    cores = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        clip = Path(folder, "clip.mp4")
        make_clip(clip, "1920x1080", "h264", CLIP_SECONDS * FPS, b_frames=False)
        (settings := Path(folder, "mediamtx.yml")).write_text(SERVER)
        os.sched_setaffinity(0, others := cores[args.cores or 0 :] or cores)
        stack.callback(subprocess.Popen(["mediamtx", settings], cwd=folder).kill)
        time.sleep(0.5)
        for number in range(STREAMS):
            flaky = args.flaky and number == 0
            publisher = multiprocessing.Process(target=publish, args=(clip, number, flaky))
            publisher.start()
            stack.callback(publisher.kill)
        urls = [f"rtsp://{ADDRESS}/{n % STREAMS}?camera={n}" for n in range(args.cameras)]
        os.sched_setaffinity(0, cores)
        process = stack.enter_context(started([*urls, *passed_on], args.cores))
        os.sched_setaffinity(0, others)
        watch(process, args.warm_up, args.seconds)


if __name__ == "__main__":
    main()
