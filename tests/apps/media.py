"""Pictures and videos for the toy network, a camera on loopback, and the command as a process."""

import base64
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tests.support import ROOT


def scene(number=0, width=128, height=96):
    """Red at the top left and blue at the bottom right, in shades that differ by number."""
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[: height // 3, : width // 3, 2] = 255 - 7 * number % 90
    pixels[-(height // 3) :, -(width // 3) :, 0] = 200 - 3 * number % 30
    return pixels


def encoded(pixels, suffix=".png"):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def put(path, data):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def picture(path, number=0):
    return put(path, encoded(scene(number), Path(path).suffix or ".png"))


def video(path, count=12, codec="mp4v", frames=None):
    scratch = Path("scratch" + Path(path).suffix)
    frames = frames or [scene(number) for number in range(count)]
    size = frames[0].shape[1::-1]
    writer = cv2.VideoWriter(str(scratch), cv2.VideoWriter.fourcc(*codec), 10, size)
    for frame in frames:
        writer.write(frame)
    writer.release()
    data = scratch.read_bytes()
    scratch.unlink()
    return put(path, data)


def with_a_frame_wiped(path, number):
    """The bytes of a Motion JPEG video, in which that frame cannot be decoded."""
    data = bytearray(path.read_bytes())
    start = [at for at in range(len(data)) if data[at : at + 3] == b"\xff\xd8\xff"][number]
    end = data.index(b"\xff\xd9", start)
    data[start:end] = bytes(end - start)
    return data


def frames_of(path):
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return frames


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def files_in(folder):
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file())


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")


@contextmanager
def python(*arguments, **options):
    """A process that is killed, at the latest, after the block or two minutes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])},
        **(pipes | options),
    ) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def detecting(toy, *arguments, **options):
    command = ("-m", "yolotrt", "detect", *arguments, "--model", toy, "--runtime", "cpu")
    return python(*command, **options)


class Served(NamedTuple):
    """A file whose end is marked by "length", "chunks" or "closing". Only a part may be `sent`."""

    data: bytes
    framing: str = "length"
    sent: int | None = None


class Camera(ThreadingHTTPServer):
    """Serves `files`, and Motion JPEG at any other path. Each session is a number of frames."""

    def __init__(self, sessions=(None,), files=(), login=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.sessions, self.files = list(sessions), dict(files)
        self.sent, self.closed = 0, False
        self.login = login and "Basic " + base64.b64encode(login.encode()).decode()
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.closed = True
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server
        with suppress(ConnectionError):
            if camera.login and self.headers.get("Authorization") != camera.login:
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                self.end_headers()
            elif self.path in camera.files:
                file = camera.files[self.path]
                self.serve(file if isinstance(file, Served) else Served(file))
            elif camera.sessions:
                self.film(camera, camera.sessions.pop(0))
            else:
                self.send_error(404)

    def serve(self, file):
        self.send_response(200)
        data = file.data[: file.sent]
        if file.framing == "length":
            self.send_header("Content-Length", str(len(file.data)))
        elif file.framing == "chunks":
            self.send_header("Transfer-Encoding", "chunked")
            data = b"%x\r\n%b\r\n%b" % (len(data), data, b"0\r\n\r\n" * (file.sent is None))
        self.end_headers()
        self.wfile.write(data)

    def film(self, camera, length):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        for _ in itertools.islice(iter(lambda: camera.closed, True), length):
            data = encoded(scene(camera.sent), ".jpg")
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n\r\n"
            self.wfile.write(head.encode() + data + b"\r\n")
            camera.sent += 1
            time.sleep(0.003)

    def log_message(self, *_):
        pass
