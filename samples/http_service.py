"""A detection service in which every request's thread calls the same Detector.

python samples/http_service.py
curl --data-binary @samples/dog.jpg 'http://127.0.0.1:8000/detect?conf=0.3'
"""

import argparse
import json
import sys
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from yolotrt import Detector, YoloTrtError

MAX_BODY = 32 << 20
AT_ONCE = 8  # bounds the memory that decoded pictures take


class Service(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address: tuple[str, int], detector: Detector) -> None:
        super().__init__(address, Handler)
        self.detector = detector
        self.slots = threading.Semaphore(AT_ONCE)


class Handler(BaseHTTPRequestHandler):
    server: Service
    timeout = 30
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        status, answer = self.detect()
        body = json.dumps(answer).encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status != HTTPStatus.OK:  # the request's body may still be unread
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def detect(self) -> tuple[HTTPStatus, dict[str, Any]]:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            return HTTPStatus.LENGTH_REQUIRED, {"error": "send a Content-Length"}
        if int(length) > MAX_BODY:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {"error": f"send at most {MAX_BODY} bytes"}
        # Only bytes reach the detector: a string from a client would be opened as a path.
        picture, address = self.rfile.read(int(length)), urlsplit(self.path)
        if address.path != "/detect":
            return HTTPStatus.NOT_FOUND, {"error": "post a picture to /detect"}
        query = dict(parse_qsl(address.query))
        try:
            conf = float(query["conf"]) if "conf" in query else None
            with self.server.slots:
                found = self.server.detector(picture, conf=conf)
        except (ValueError, YoloTrtError) as error:
            return HTTPStatus.BAD_REQUEST, {"error": str(error)}
        size = {"width": found.width, "height": found.height}
        return HTTPStatus.OK, {**size, "detections": found.to_dicts()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve detections over HTTP.")
    parser.add_argument("--model", default="yolov3-tiny")
    parser.add_argument("--host", default="127.0.0.1", help="there is no login; widen with care")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
    args = parser.parse_args()
    try:
        with Detector(args.model) as detector, Service((args.host, args.port), detector) as service:
            print(f"http://{args.host}:{service.server_port}/detect", flush=True)
            with suppress(KeyboardInterrupt):
                service.serve_forever()
    except (YoloTrtError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
