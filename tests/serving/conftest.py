import json
import socket
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from tests.apps.conftest import detect, detector, own_folder, toy  # noqa: F401
from tests.apps.media import python

HELD = """
import pathlib, sys, time
from yolotrt.cli.main import main
from yolotrt.runtimes.base import RuntimeFailure
from yolotrt.runtimes.cpu import CpuRuntime

def run(*arguments, real=CpuRuntime.run):
    while pathlib.Path(sys.argv[1], "hold").exists():
        time.sleep(0.01)
    if pathlib.Path(sys.argv[1], "fail").exists():
        raise RuntimeFailure("the GPU is out of memory")
    return real(*arguments)

CpuRuntime.run = run
sys.exit(main(sys.argv[2:]))
"""
"""The command, whose network waits while a file `hold` exists, and fails while `fail` does."""


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.json["error"]


def answer_on(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return Answer(response.status, response.headers, response.read())


class Server:
    def __init__(self, process, folder):
        self.process, self.hold, self.fail = process, folder / "hold", folder / "fail"
        self.url = urlsplit(process.stdout.readline().decode().strip())
        assert self.url.port, process.stderr.read().decode()

    def ask(self, method, path, body=None, headers=()):
        with closing(HTTPConnection(self.url.netloc, timeout=50)) as connection:
            connection.request(method, path, body, dict(headers))
            with connection.getresponse() as response:
                return Answer(response.status, response.headers, response.read())

    def post(self, body, query="", headers=()):
        return self.ask("POST", f"/detect?{query}", body, headers)

    def connect(self):
        return socket.create_connection((self.url.hostname, self.url.port), timeout=50)

    def begin(self, body, length=None, query="", headers=""):
        """A connection on which a request has been sent, or only its start."""
        connection = self.connect()
        head = f"POST /detect?{query} HTTP/1.1\r\nContent-Length: {length or len(body)}\r\n"
        connection.sendall(f"{head}{headers}\r\n".encode() + body)
        return connection

    def metric(self, name):
        lines = self.ask("GET", "/metrics").body.decode().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


@contextmanager
def serving(model, folder, *options):
    pytest.importorskip("uvicorn", reason="needs the serve extra")
    command = ("serve", "--model", model, "--port", 0, *options)
    with python("-c", HELD, folder, *command) as process:
        yield Server(process, folder)


@pytest.fixture(scope="module")
def server(toy, tmp_path_factory):  # noqa: F811
    """With the default limits."""
    with serving(toy, tmp_path_factory.mktemp("server"), "--runtime", "cpu") as server:
        yield server
        server.process.terminate()
        assert b"Traceback" not in server.process.communicate()[1]
