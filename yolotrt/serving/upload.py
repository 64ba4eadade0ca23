"""Finds the picture in a request's body, and checks its size before anything decodes it."""

from __future__ import annotations

from asyncio import to_thread
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope

from yolotrt.errors import YoloTrtError
from yolotrt.serving import Limits
from yolotrt.serving.query import PARAMETERS
from yolotrt.vision.decoding import picture_size

_UNNAMED = "request"
_HEADER_BYTES = 1 << 20
"""A body that grows past this has its picture's size checked without waiting for the rest."""
_SMALL_BODY = 512 << 10
"""A longer one is examined in a thread, since junk in its header could stall the event loop."""
_MAX_PARTS = 64
_MAX_NAME = 255


class Upload(NamedTuple):
    name: str
    """What the answer calls the picture. Nothing is ever opened by this name."""
    data: bytes
    pixels: int


async def read_upload(
    scope: Scope, receive: Receive, limits: Limits, hold: Callable[[int], None]
) -> Upload:
    """The body, or the one file of a multipart form. `hold` is told the size of each chunk."""
    headers = dict(scope["headers"])
    content_type = headers.get(b"content-type", b"")
    _check_length(int(headers.get(b"content-length", 0)), limits)
    if headers.get(b"content-encoding", b"identity").lower() != b"identity":
        raise HTTPException(415, "the body has a Content-Encoding; send the picture as it is")
    chunks, length, more = [], 0, True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(408, "the client stopped sending")
        chunk, more = message["body"], message["more_body"]
        before, length = length, length + len(chunk)
        _check_length(length, limits)
        hold(len(chunk))
        chunks.append(chunk)
        if more and before < _HEADER_BYTES <= length:
            with suppress(YoloTrtError):  # some formats keep their size at the end
                await to_thread(_find_picture, b"".join(chunks), content_type, limits, whole=False)
    body = b"".join(chunks)
    chunks.clear()
    if length > _SMALL_BODY:
        return await to_thread(_find_picture, body, content_type, limits, whole=True)
    return _find_picture(body, content_type, limits, whole=True)


def _check_length(length: int, limits: Limits) -> None:
    if length > limits.body_bytes:
        raise HTTPException(
            413, f"the body is over the limit of {limits.body_bytes:,} bytes; scale it down"
        )


def _find_picture(body: bytes, content_type: bytes, limits: Limits, *, whole: bool) -> Upload:
    if not body:
        raise YoloTrtError("the body is empty; send a picture, as it is or as a multipart file")
    name, data = _UNNAMED, body
    if content_type.lower().startswith(b"multipart/"):
        name, data = _form_file(body, content_type, whole)
    width, height = picture_size(data, name)
    if width * height > limits.pixels:
        raise HTTPException(
            413,
            f"{name}: is {width}x{height}, over the limit of {limits.pixels:,} pixels;"
            " scale it down",
        )
    return Upload(name, data, width * height)


@dataclass
class _Part:
    headers: list[tuple[bytearray, bytearray]] = field(default_factory=list)
    chunks: list[bytes] = field(default_factory=list)


def _form_file(body: bytes, content_type: bytes, whole: bool) -> tuple[str, bytes]:
    """The name and content of the form's one file."""
    files = []
    for part in _form_parts(body, content_type, whole):
        headers = {bytes(name.lower()): bytes(value) for name, value in part.headers}
        options = parse_options_header(headers.get(b"content-disposition"))[1]
        if b"filename" in options or headers.get(b"content-type", b"").startswith(b"image/"):
            name = options.get(b"filename", b"").decode("utf-8", "replace")[:_MAX_NAME]
            files.append((name or _UNNAMED, b"".join(part.chunks)))
        elif (name := options.get(b"name", b"").decode("latin-1")) in PARAMETERS:
            raise YoloTrtError(f"{name} is in the form; give it in the query, as /detect?{name}=")
    if len(files) != 1:
        raise YoloTrtError(
            f"the form has {len(files)} files; send one a request, as `curl -F file=@dog.jpg` does"
        )
    return files[0]


def _form_parts(body: bytes, content_type: bytes, whole: bool) -> list[_Part]:
    """Starlette's own parser is not used because it writes large files to disk."""
    boundary = parse_options_header(content_type)[1].get(b"boundary")
    if not boundary:
        raise YoloTrtError("the Content-Type has no boundary; let your HTTP client set it")
    parts: list[_Part] = []
    ended: list[bool] = []

    def begin_part() -> None:
        if len(parts) == _MAX_PARTS:
            raise YoloTrtError(f"the form has over {_MAX_PARTS} fields; send the picture alone")
        parts.append(_Part())

    try:
        MultipartParser(
            boundary,
            {
                "on_part_begin": begin_part,
                "on_header_begin": lambda: parts[-1].headers.append((bytearray(), bytearray())),
                "on_header_field": lambda data, a, b: parts[-1].headers[-1][0].extend(data[a:b]),
                "on_header_value": lambda data, a, b: parts[-1].headers[-1][1].extend(data[a:b]),
                "on_part_data": lambda data, a, b: parts[-1].chunks.append(data[a:b]),
                "on_end": lambda: ended.append(True),
            },
        ).write(body)
    except FormParserError as error:
        raise YoloTrtError(f"the multipart form is malformed: {error}") from error
    if whole and not ended:
        raise YoloTrtError("the multipart form is cut short, or does not use its own boundary")
    return parts
