"""One frame's result as JSON, as `detect --format json` prints it."""

from __future__ import annotations

import json
from functools import lru_cache

import msgspec

from yolotrt.detections import Detections
from yolotrt.media import Frame


class _Detection(msgspec.Struct, omit_defaults=True, gc=False):
    class_id: int
    class_name: msgspec.Raw
    confidence: float
    xyxy: list[float]
    track_id: int | None = None


_encode = msgspec.json.Encoder().encode


def result_json(frame: Frame, found: Detections) -> bytes:
    """A JSON object in one line of ASCII, with no line end.

    Example:
        result_json(Frame("dog.jpg", 0, None), detector("dog.jpg"))
    """
    class_ids = found.class_id.tolist()
    names = [_string(found.names[class_id]) for class_id in class_ids]
    columns = [class_ids, names, found.confidence.tolist(), found.xyxy.tolist()]
    if found.track_id is not None:
        columns.append(found.track_id.tolist())
    result = {
        "frame": frame.index,
        "time": frame.time,
        "received": frame.received,
        "width": found.width,
        "height": found.height,
        "detections": list(map(_Detection, *columns)),
    }
    spaced = msgspec.json.format(_encode(result), indent=0)
    # The source goes in last, since msgspec refuses the undecodable bytes of a file's name.
    return b'{"source": %b, %b' % (_string(frame.source), spaced[1:])


@lru_cache(4096)
def _string(text: str) -> msgspec.Raw:
    """A JSON string in ASCII, which can hold neither a terminal escape nor a line break."""
    return msgspec.Raw(json.dumps(text))
