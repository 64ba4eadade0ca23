"""Runs the application on uvicorn, with the limits on connections that uvicorn lacks."""

from __future__ import annotations

import asyncio
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from yolotrt.errors import YoloTrtError

_MAX_CONNECTIONS = 4096
_MAX_HEADER_BYTES = 64 << 10
_MAX_PIPELINED = 32


def bind(host: str, port: int) -> socket.socket:
    """A socket that refuses connections until `serve` is given it. Port 0 picks a free one."""
    listener = None
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        family, kind, protocol, _, address = min(found)  # IPv4, if the name has both
        listener = socket.socket(family, kind, protocol)
        if os.name == "posix":  # on Windows this would share a port that is in use
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        reason = getattr(error, "strerror", error)
        raise YoloTrtError(
            f"cannot listen on {host!r}, port {port}: {reason}; give another --host or --port"
        ) from error
    return listener


def serve(app: ASGIApp, listener: socket.socket, seconds: int, ready: Callable[[], None]) -> None:
    """Answer until SIGTERM or Ctrl-C, and then finish the requests under way.

    A client has `seconds` to send a request or to take an answer.
    """
    config = uvicorn.Config(
        app,
        http=_Connection,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        workers=1,
        backlog=_MAX_CONNECTIONS,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_keep_alive=seconds,
    )
    server, _Connection.listener = uvicorn.Server(config), listener
    _keep_freed_memory()
    # uvicorn raises the signal again once it has finished, which by default kills the process.
    stop = partial(_stop, server)
    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        listener.listen(_MAX_CONNECTIONS)
        ready()
        server.run([listener])
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _keep_freed_memory() -> None:
    """Halve the cost of a request, most of which is otherwise page faults in fresh memory.

    glibc gives free memory back to the system once it has twice the largest block ever freed.
    """
    bytes(16 << 20)


def _stop(server: uvicorn.Server, *_: Any) -> None:
    server.should_exit = True


class _Connection(HttpToolsProtocol):
    """Drops a client that stalls, or that sends headers or pipelined requests without end."""

    listener: socket.socket

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._header_bytes = 0
        self._client_turn_began = self.loop.time()
        self._watch()
        self._accept_others()

    def _accept_others(self) -> None:
        """uvloop accepts one connection a turn, too few for a health check to get in under load."""
        make = partial(_Connection, self.config, self.server_state, self.app_state)
        with suppress(OSError):  # once none is waiting
            while True:
                accepted, _ = self.listener.accept()
                self.loop.create_task(self.loop.connect_accepted_socket(make, accepted))

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _MAX_HEADER_BYTES:
            self._refuse(431, f"the headers are over the limit of {_MAX_HEADER_BYTES:,} bytes")

    def on_message_begin(self) -> None:
        if len(self.pipeline) >= _MAX_PIPELINED:
            raise ValueError("too many pipelined requests")  # uvicorn answers 400, and closes
        self._client_turn_began = self.loop.time()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        # Closing before the body has arrived would reset the connection, and lose an early refusal.
        self._last_request, self.cycle.keep_alive = not self.cycle.keep_alive, True

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        if not self.cycle.body:  # uvicorn would copy it into its buffer, and out again
            self.cycle.body, body = body, b""  # type: ignore[assignment]
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()
        if self._last_request:
            self.shutdown()  # closes now, or after the answer

    def on_response_complete(self) -> None:
        self._client_turn_began = self.loop.time()
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._client_turn_began = self.loop.time()
        super().pause_writing()

    def _watch(self) -> None:
        seconds, cycle = self.timeout_keep_alive, self.cycle
        unanswered = cycle is not None and not cycle.response_started
        detecting = unanswered and (not cycle.more_body or self.pipeline)
        late = self.loop.time() - self._client_turn_began > seconds
        self._watchdog = self.loop.call_later(seconds / 4, self._watch)
        if late and self.transport.get_write_buffer_size():
            self.transport.abort()
        elif late and unanswered and not detecting:
            self._refuse(408, f"the request did not arrive within {seconds} seconds")
        elif late and not detecting:
            self.transport.close()

    def _refuse(self, status: int, reason: str) -> None:
        if not self.transport.is_closing():
            body = f'{{"error":"{reason}"}}\n'
            head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\n"
            head += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
            self.transport.write((head + body).encode())
            self.transport.close()
