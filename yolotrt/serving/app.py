"""The endpoints."""

from __future__ import annotations

import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial

import msgspec
import numpy as np
import prometheus_client as prometheus
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from yolotrt import __version__
from yolotrt.detector import Detector
from yolotrt.errors import YoloTrtError
from yolotrt.media import Frame
from yolotrt.pipeline import Outcome, Requests, Thresholds
from yolotrt.results import result_json
from yolotrt.serving import Limits
from yolotrt.serving.openapi import describe
from yolotrt.serving.query import parse_query
from yolotrt.serving.queue import DetectionQueue
from yolotrt.serving.upload import read_upload
from yolotrt.text import printable

log = logging.getLogger("yolotrt")

PROBE = Frame("probe", 0, b"P6 1 1 255\n\x80\x80\x80")
"""A picture of one pixel, which shows whether the model runs."""

_SHORT_ANSWER = 64 << 10
_LOW_CONF = 0.001
"""Below this nearly every box passes for every class, and NMS can take hundreds of megabytes."""
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


def make_app(
    detector: Detector, requests: Requests, limits: Limits, classes: Sequence[int] | None = None
) -> ASGIApp:
    """`requests` is the detector's pipeline, and `classes` are those that it was made to report."""
    service = _Service(detector, requests, limits, classes)
    description = describe(detector, limits)

    async def openapi(_: Request) -> Response:
        return _json(description)

    async def no_route(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        reason = f"{error.detail.lower()}; POST a picture to /detect, or GET /openapi.json"
        return _json({"error": reason}, error.status_code, error.headers)

    routes = [
        Route("/detect", service, methods=["POST"]),
        Route("/health", service.health),
        Route("/metrics", service.metrics),
        Route("/openapi.json", openapi),
    ]
    starlette = Starlette(routes=routes, exception_handlers={HTTPException: no_route})

    def app(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        # Starlette's routing and middleware would take time at the GIL from the decoding threads.
        detecting = scope["path"] == "/detect" and scope["method"] == "POST"
        return (service if detecting else starlette)(scope, receive, send)

    return app


def _json(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_encoded(content), status, headers, "application/json")


def _encoded(content: object) -> bytes:
    return msgspec.json.encode(content) + b"\n"


async def _send(send: Send, status: int, body: bytes) -> None:
    """Returns once a long answer has left the server's memory."""
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if status == 503:
        headers.append((b"retry-after", b"1"))
    long = len(body) > _SHORT_ANSWER
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body, "more_body": long})
    if long:  # uvicorn waits for a slow client only before it writes again
        await send({"type": "http.response.body"})


def _overloaded(reason: str) -> HTTPException:
    return HTTPException(503, f"overloaded: {reason}; try again")


class _Service:
    """Only the event loop's thread uses it, so its counts need no lock."""

    def __init__(
        self, detector: Detector, requests: Requests, limits: Limits, classes: Sequence[int] | None
    ) -> None:
        self._detector, self._limits = detector, limits
        self._queue = DetectionQueue(requests, limits.decoded_pixels)
        self._parse_query = lru_cache(64)(partial(parse_query, detector, classes))
        self._held_bytes = 0
        self._failure: str | None = None
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        answers = prometheus.Counter(
            "yolotrt_requests", "Requests to /detect", ["status"], registry=registry
        )
        self._answers = cache(answers.labels)
        for status in (200, 400, 500, 503):  # a series that appears later would hide its first rise
            self._answers(status)
        self._seconds = prometheus.Histogram(
            "yolotrt_request_duration_seconds",
            "From a request's headers to its detections",
            buckets=_BUCKETS,
            registry=registry,
        )
        self._detections = prometheus.Counter(
            "yolotrt_detections", "Detections sent", registry=registry
        )
        prometheus.Gauge(
            "yolotrt_requests_in_progress", "Requests that wait for detections", registry=registry
        ).set_function(self._queue.__len__)
        prometheus.Gauge(
            "yolotrt_held_bytes", "Bodies and unsent answers in memory", registry=registry
        ).set_function(lambda: self._held_bytes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """POST /detect. Its body and its answer count as held until the answer has been sent."""
        started, held = time.perf_counter(), 0

        def hold(count: int) -> None:
            nonlocal held
            if self._held_bytes + count > self._limits.held_bytes:
                raise _overloaded("too many bytes are under way")
            held += count
            self._held_bytes += count

        try:
            try:
                status, body = 200, await self._detect(scope, receive, hold)
                self._seconds.observe(time.perf_counter() - started)
            except YoloTrtError as error:
                status, body = 400, _encoded({"error": printable(error)})
            except HTTPException as error:
                status, body = error.status_code, _encoded({"error": printable(error.detail)})
            self._answers(status).inc()
            await _send(send, status, body)
        finally:
            self._held_bytes -= held

    async def _detect(self, scope: Scope, receive: Receive, hold: Callable[[int], None]) -> bytes:
        limits = self._limits
        thresholds, classes = self._parse_query(scope["query_string"])
        self._check_room()
        name, data, pixels = await read_upload(scope, receive, limits, hold)
        self._check_room()  # a place is taken only now, so that slow uploads cannot fill them all
        if thresholds.conf < _LOW_CONF:
            pixels += limits.decoded_pixels // 3
        outcome = await self._run(Frame(name, 0, data), thresholds, pixels)
        if isinstance(outcome, YoloTrtError):
            # The traceback holds the picture in a cycle, which only the collector would free.
            outcome.__traceback__ = outcome.__cause__ = outcome.__context__ = None
            raise HTTPException(400, str(outcome))
        frame, found = outcome
        if classes is not None:
            found = found[np.isin(found.class_id, classes)]
        if len(found) > limits.detections:
            reason = f"{len(found):,} detections are over the limit of {limits.detections:,}"
            raise HTTPException(422, f"{reason}; raise conf")
        self._detections.inc(len(found))
        body = result_json(frame, found) + b"\n"
        hold(len(body))
        return body

    def _check_room(self) -> None:
        if len(self._queue) >= self._limits.requests:
            raise _overloaded(f"the limit of {self._limits.requests:,} requests is reached")

    async def _run(self, frame: Frame, thresholds: Thresholds, pixels: int) -> Outcome:
        try:
            outcome = await self._queue.detect(frame, thresholds, pixels)
        except Exception as error:
            reason = str(error) if isinstance(error, YoloTrtError) else repr(error)
            if reason != self._failure:
                log.error("yolotrt: %s", printable(reason))
            self._failure = reason
            raise HTTPException(500, reason) from None
        if not isinstance(outcome, YoloTrtError):
            self._failure = None
        return outcome

    async def health(self, _: Request) -> Response:
        """After a failure it runs the model again, since some failures pass and some do not."""
        detector = self._detector
        if self._failure and len(self._queue) < self._limits.requests:
            with suppress(HTTPException):
                await self._run(PROBE, detector.thresholds(), 1)
        if self._failure:
            return _json({"status": "failed", "error": printable(self._failure)}, 503)
        return _json(
            {
                "status": "ok",
                "version": __version__,
                "model": str(detector.spec),
                "runtime": detector.runtime,
                "precision": detector.precision,
                "conf": detector.conf,
                "iou": detector.iou,
                "names": detector.names,
            }
        )

    async def metrics(self, _: Request) -> Response:
        text = prometheus.generate_latest(self._registry)
        return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")
