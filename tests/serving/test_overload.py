"""Too many clients, slow ones, and stopping."""

import asyncio
import itertools
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from tests.apps.media import encoded, scene, wait_until
from tests.serving.conftest import answer_on, serving
from yolotrt import YoloTrtError
from yolotrt.serving.queue import DetectionQueue
from yolotrt.serving.server import bind, serve

GOOD = encoded(scene())
WAITING, HELD = "yolotrt_requests_in_progress", "yolotrt_held_bytes"


@pytest.fixture(scope="module")
def strict(toy, tmp_path_factory):
    limits = ("--max-requests", 4, "--max-bytes", 100_000, "--timeout", 2, "--classes", "red")
    with serving(toy, tmp_path_factory.mktemp("strict"), "--runtime", "cpu", *limits) as server:
        yield server


def test_requests_past_the_limit_get_503_and_the_others_outlast_the_timeout(strict):
    with ExitStack() as stack:
        strict.hold.touch()
        stack.callback(strict.hold.unlink, missing_ok=True)
        waiting = [stack.enter_context(strict.begin(GOOD)) for _ in range(4)]
        wait_until(lambda: strict.metric(WAITING) == 4)
        refused = strict.post(GOOD)
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert strict.ask("GET", "/health").status == 200
        waiting.pop().close()
        assert stack.enter_context(strict.connect()).recv(1) == b""  # the timeout has passed
        strict.hold.unlink()
        assert [answer_on(connection).status for connection in waiting] == [200] * 3
    wait_until(lambda: strict.metric(WAITING) == strict.metric(HELD) == 0)


def test_stalled_clients_take_no_place_and_are_dropped(strict):
    with ExitStack() as stack:
        stalled = [stack.enter_context(strict.begin(GOOD[:50], len(GOOD))) for _ in range(8)]
        (in_headers := stack.enter_context(strict.connect())).sendall(b"POST /detect HT")
        assert strict.post(GOOD).status == 200
        assert [answer_on(connection).status for connection in stalled] == [408] * 8
        assert in_headers.recv(1) == b""
    wait_until(lambda: strict.metric(HELD) == 0)


def test_a_chunked_body_is_refused_as_it_passes_the_limit(strict):
    with strict.connect() as connection:
        connection.sendall(b"POST /detect HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
        connection.sendall(b"fffff\r\n" + bytes(100_001))
        assert answer_on(connection).status == 413


def test_a_client_that_closes_after_one_request_still_gets_its_refusal(server):
    closing = "Connection: close\r\n"
    for body, status in [(bytes(33 << 20), 413), (GOOD, 200)]:
        with server.begin(body, headers=closing) as connection:
            assert answer_on(connection).status == status
            assert connection.recv(1) == b""


def test_a_request_chooses_among_the_servers_classes(strict):
    assert [row["class_name"] for row in strict.post(GOOD).json["detections"]] == ["red"]
    assert "choose from red" in strict.post(GOOD, "classes=blue").error


def test_endless_headers_are_refused(server):
    with server.connect() as connection:
        connection.sendall(b"POST /detect HTTP/1.1\r\nCookie: ".ljust(65537, b"a"))
        assert answer_on(connection).status == 431


def test_endless_pipelined_requests_are_refused(server):
    with server.connect() as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\n\r\n" * 100)
        assert answer_on(connection).status == 400


def test_bodies_together_have_a_limit(server):
    body = bytes(32 << 20)
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(server.begin(body[1:], len(body)))
        wait_until(lambda: server.metric(HELD) == (256 << 20) - 8)
        assert server.post(GOOD).status == 503
    wait_until(lambda: server.metric(HELD) == 0)
    assert server.post(GOOD).status == 200


def test_large_pictures_wait_their_turn_to_be_decoded():
    submitted = {}
    pipeline = SimpleNamespace(submit=lambda job, done: submitted.update({job.frame: (job, done)}))

    async def check():
        queue = DetectionQueue(pipeline, max_pixels=100)
        pictures = {"a": 60, "b": 30, "c": 500, "d": 1}
        answers = {name: queue.detect(name, None, pixels) for name, pixels in pictures.items()}
        for name, under_way in zip(pictures, ["ab", "ab", "abc", "abcd"], strict=True):
            assert "".join(submitted) == under_way
            job, done = submitted[name]
            job.result = YoloTrtError(name)
            done(job)
            assert await answers[name] is job.result
        assert len(queue) == 0

    asyncio.run(check())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
def test_sigterm_finishes_the_requests_under_way(toy, tmp_path):
    def refuses_connections():
        with suppress(ConnectionError), server.connect():
            return False
        return True

    with serving(toy, tmp_path, "--runtime", "cpu") as server:
        server.hold.touch()
        with server.begin(GOOD[:50], len(GOOD)) as uploading, server.begin(GOOD) as waiting:
            wait_until(lambda: server.metric(HELD) == 50 + len(GOOD))
            server.process.terminate()
            wait_until(refuses_connections)
            uploading.sendall(GOOD[50:])
            server.hold.unlink()
            assert len(answer_on(waiting).json["detections"]) == 2
            assert len(answer_on(uploading).json["detections"]) == 2
        assert b"Traceback" not in server.process.communicate()[1]
        assert server.process.returncode == 0


def test_connections_that_wait_are_all_accepted_in_a_few_turns_of_the_loop():
    """A busy server's turns are long, so one connection a turn would starve a health check."""
    listener, clients, turns, asked_at = bind("127.0.0.1", 0), [], itertools.count(), []

    def connect():
        for _ in range(100):
            clients.append(socket.create_connection(listener.getsockname(), timeout=50))
            clients[-1].sendall(b"GET / HTTP/1.1\r\n\r\n")

    def count_turns():
        next(turns)
        asyncio.get_running_loop().call_soon(count_turns)

    async def app(scope, receive, send):
        if not asked_at:
            count_turns()
        asked_at.append(next(turns) - len(asked_at))
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})
        if len(asked_at) == len(clients):
            signal.raise_signal(signal.SIGINT)

    serve(app, listener, 50, connect)
    for client in clients:
        with client:
            assert answer_on(client).status == 204
    assert asked_at[-1] < 10
