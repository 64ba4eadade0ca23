"""The service's OpenAPI description."""

from __future__ import annotations

from typing import Any

from yolotrt import __version__
from yolotrt.detector import Detector
from yolotrt.serving import Limits

Json = dict[str, Any]


def describe(detector: Detector, limits: Limits) -> Json:
    return {
        "openapi": "3.1.0",
        "info": {"title": "yolotrt", "version": __version__, "description": detector.description},
        "paths": {
            "/detect": {"post": _detect(detector, limits)},
            "/health": {
                "get": {
                    "operationId": "health",
                    "summary": "Whether the model runs, and which it is",
                    "responses": {
                        "200": _response("It runs", {"type": "object"}),
                        "503": _error("The runtime has failed"),
                    },
                }
            },
            "/metrics": {
                "get": {
                    "operationId": "metrics",
                    "summary": "Prometheus metrics",
                    "responses": {"200": _response("Metrics", {"type": "string"}, "text/plain")},
                }
            },
        },
        "components": {"schemas": _SCHEMAS},
    }


def _detect(detector: Detector, limits: Limits) -> Json:
    share = {"type": "number", "minimum": 0, "maximum": 1}
    binary = {"type": "string", "format": "binary"}
    parameters = {
        "conf": ("The least score", {**share, "default": detector.conf}),
        "iou": ("The overlap above which NMS removes a box", {**share, "default": detector.iou}),
        "classes": ("Class names or numbers to keep, with commas between", {"type": "string"}),
    }
    return {
        "operationId": "detect",
        "summary": "Find the objects in one picture",
        "parameters": [
            {"name": name, "in": "query", "description": description, "schema": schema}
            for name, (description, schema) in parameters.items()
        ],
        "requestBody": {
            "required": True,
            "description": "An encoded picture, as the body or as a file under any field name",
            "content": {
                "application/octet-stream": {"schema": binary},
                "multipart/form-data": {"schema": _object(file=binary)},
            },
        },
        "responses": {
            "200": _response("The detections, best first", _reference("Result")),
            "400": _error("A bad picture, form or parameter"),
            "408": _error(f"The request took over {limits.seconds} seconds to arrive"),
            "413": _error(f"Over {limits.body_bytes:,} bytes or {limits.pixels:,} pixels"),
            "415": _error("The body has a Content-Encoding"),
            "422": _error(f"The answer would have over {limits.detections:,} detections"),
            "500": _error("The runtime failed"),
            "503": _error("The server is overloaded; try again"),
        },
    }


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _response(description: str, schema: Json, media_type: str = "application/json") -> Json:
    return {"description": description, "content": {media_type: {"schema": schema}}}


def _error(description: str) -> Json:
    return _response(description, _reference("Error"))


_SCHEMAS = {
    "Error": _object(error={"type": "string"}),
    "Detection": _object(
        class_id={"type": "integer"},
        class_name={"type": "string"},
        confidence={"type": "number"},
        xyxy={
            "type": "array",
            "items": {"type": "number"},
            "minItems": 4,
            "maxItems": 4,
            "description": "Left, top, right and bottom in pixels, not clipped to the picture",
        },
    ),
    "Result": _object(
        source={"type": "string", "description": 'The file name in the form, or "request"'},
        frame={"type": "integer"},
        time={"type": ["number", "null"]},
        received={"type": ["number", "null"]},
        width={"type": "integer"},
        height={"type": "integer"},
        detections={"type": "array", "items": _reference("Detection")},
    ),
}
