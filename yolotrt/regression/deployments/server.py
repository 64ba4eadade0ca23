"""A running `yolotrt serve`, or any server that answers as it does."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import requests
import urllib3

from yolotrt import files
from yolotrt.darknet.spec import Spec
from yolotrt.detections import Detections
from yolotrt.errors import YoloTrtError
from yolotrt.media.urls import without_secrets
from yolotrt.regression.deployments.base import NoResult, Running
from yolotrt.regression.deployments.saved import misnamed
from yolotrt.regression.formats.json_files import read_json_lines
from yolotrt.regression.golden import MAX_BYTES, Golden, detections_from
from yolotrt.regression.verdict import Check
from yolotrt.vision.pictures import Pixels

_TIMEOUTS = (10.0, 300.0)
"""Seconds to connect and to answer. A large model on a CPU is slow."""
_WHILE_BUSY = urllib3.Retry(
    total=None,
    connect=0,
    read=0,
    other=0,
    status=5,
    status_forcelist=[503],
    allowed_methods=None,
    backoff_factor=0.25,
    raise_on_status=False,
    respect_retry_after_header=False,
)
_REMEDY = "give the address of a running `yolotrt serve`"


class Server(Running):
    """`url` is the server's address, with or without /detect."""

    advice = (
        "Check that the server runs the golden file's model, size and Darknet with no --classes;"
        " for fp16 or int8, set --score-tolerance and --box-tolerance"
    )

    def __init__(self, golden: Golden, spec: Spec | None, url: str, stack: ExitStack) -> None:
        self.golden, self.spec = golden, spec
        url = url if "://" in url else f"http://{url}"
        self._shown = without_secrets(url)
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = None
        if not parts or parts.scheme not in ("http", "https"):
            raise YoloTrtError(f"{self._shown}: is not an HTTP address; {_REMEDY}")
        self._url = parts._replace(path=parts.path.rstrip("/").removesuffix("/detect") + "/detect")
        self._named_classes: frozenset[tuple[int, str]] = frozenset()
        self._session = stack.enter_context(requests.Session())
        adapter = requests.adapters.HTTPAdapter(max_retries=_WHILE_BUSY)
        self._session.mount(f"{parts.scheme}://", adapter)

    def detect(self, path: Path, pixels: Pixels, conf: float, iou: float) -> Detections:
        with files.reading(path) as file:
            body = file.read()
        output = read_json_lines(self._post(body, conf, iou), f"the answer of {self._shown}")
        if len(output.entries) != 1:
            raise YoloTrtError(f"{self._shown}: did not answer with one JSON object; {_REMEDY}")
        self._named_classes |= output.named_classes
        height, width = pixels.shape[:2]
        return detections_from(output.entries[0].rows, self.golden.names, width, height)

    def check(self) -> Check:
        return Check("server", problem=misnamed(self._named_classes, self.golden.names))

    def _post(self, body: bytes, conf: float, iou: float) -> str:
        try:
            with self._session.post(
                self._url.geturl(),
                body,
                params={"conf": conf, "iou": iou},
                headers={"Content-Type": "application/octet-stream"},
                timeout=_TIMEOUTS,
                allow_redirects=False,  # the pictures go only where the user said
                stream=True,
            ) as response:
                data = response.raw.read(MAX_BYTES, decode_content=True)
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            # The error's own text can hold the URL's secrets, so it is neither quoted nor chained.
            raise YoloTrtError(
                f"{self._shown}: gives no answer ({type(error).__name__}); {_REMEDY}"
            ) from None
        status, text = response.status_code, data.decode(errors="replace")
        if status in (401, 403, 404, 405, 501) or 300 <= status < 400:
            raise YoloTrtError(f"{self._shown}: answered {status} to POST /detect; {_REMEDY}")
        if status != 200:
            said = " ".join(text.split())[:200]
            raise NoResult("refused by the server", f"the server answered {status}: {said}")
        return str(text)
