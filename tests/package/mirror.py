"""A loopback server of one file. The first part of a request's path chooses how it misbehaves."""

import hashlib
import random
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONTENT = random.Random(0).randbytes(1 << 20)
DIGEST = hashlib.sha256(CONTENT).hexdigest()
PIECE = len(CONTENT) // 8
PAGE = b"<!DOCTYPE html><html><body>We have moved</body></html>"


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests = []  # the behaviour and the first byte asked for
        self.release = threading.Event()

    def folder(self, behaviour):
        return f"http://127.0.0.1:{self.server_port}/{behaviour}/"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        behaviour = self.path.split("/")[1]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((behaviour, start))
        with suppress(ConnectionError):
            getattr(self, behaviour)(start)

    def log_message(self, *_):
        pass

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def good(self, start, content=CONTENT, limit=None):
        rest, size = content[start:], len(content)
        extent = {"Content_Range": f"bytes {start}-{size - 1}/{size}"} if start else {}
        self.reply(206 if start else 200, rest[:limit], Content_Length=len(rest), **extent)

    def ignores_range(self, start):
        self.good(0)

    def misplaces_range(self, start):
        self.reply(206 if start else 200, CONTENT[: len(CONTENT) - start])

    def redirects(self, start):
        self.reply(302, b"", Location="/good/file")

    def drops(self, start):
        self.good(start, limit=PIECE)

    def dies(self, start):
        self.good(start, limit=0 if start else PIECE)

    def stalls(self, start):
        self.good(start, limit=0 if start else PIECE)
        self.server.release.wait()
        self.wfile.write(CONTENT[start or PIECE :])

    def silent(self, start):
        self.server.release.wait()

    def missing(self, start):
        self.reply(404, PAGE, Content_Type="text/html")

    def page(self, start):
        self.reply(200, PAGE, Content_Type="text/html; charset=utf-8")

    def unmarked_page(self, start):
        self.reply(200, PAGE)

    def corrupt(self, start):
        self.good(start, CONTENT[::-1])

    def other_size(self, start):
        self.good(start, CONTENT[:-4])

    def endless(self, start):
        self.reply(200, CONTENT * 2)


@contextmanager
def closed_port():
    """The address of a loopback port that is ours and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/"
