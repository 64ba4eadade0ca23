"""Names a URL without its secrets. Whatever is not plainly harmless is hidden."""

from __future__ import annotations

import hashlib
import re

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_MISTYPED_URL = re.compile(r"[\w+.:-]{2,}:/|[\w.-]+:[0-9]+/|[0-9.]{7,}/|[^/\\]*:.*@|.*\?.*=")
# Up to the last @, since people paste passwords with a bare @, / or # in them.
_LOGIN = re.compile(r"\A([\w+.:-]+?:/+)?(?:([^:/]*:).*|(?<=/)[^/]*)@", re.DOTALL)
_BEFORE_QUERY = re.compile(r"[\w+.:-]+:/+([^/?]*@)?[^/?@:]*(:[0-9]{1,5})?(/[^?@]*)?(?=\?[^@]*=)")
_PARTS = re.compile(r"((?:[\w+.:-]+?:/+)?[^/?#]*)([^?#]*)(.*)", re.DOTALL)

_SHORT_NUMBER = re.compile(r"[0-9]{0,4}")
_PASSWORD = re.compile(r"pas|pw|psw|pin|code|token|secret|key|auth|sig|cred", re.IGNORECASE)
"""Under such a name, even a short number is a secret."""
_PARAMETER = re.compile(r"[A-Za-z][a-z]{0,15}([_.-]?[A-Za-z][a-z]{1,15}){0,3}[0-9]?")
_CAMERA_WORDS = (
    "api|av|axis|bin|cam|camera|cgi|ch|channel|channels|h|hls|image|index|isapi|live|main|master"
    "|media|mjpeg|mjpg|onvif|playlist|preview|profile|realmonitor|snapshot|stream|streaming|sub"
    "|video"
)
_HARMLESS_SEGMENT = re.compile(
    r"(?:[A-Za-z]?[a-z]{0,6}"  # a short word
    r"|[A-Za-z]{0,4}[_-]?[0-9]{1,4}"  # a shorter one and a number
    rf"|(?i:(?:{_CAMERA_WORDS})(?:[_-]?[0-9]{{1,4}})?[_-]?){{1,4}})"
    r"(?:\.[A-Za-z0-9]{1,5})?"
)
_SUFFIX = re.compile(r"\.(?:[a-z]{2,4}|[a-z]{1,2}[0-9]{1,3}|m3u8|mjpeg)\Z")
_FINGERPRINTED = 12
"""A fingerprint of fewer characters than this would let them be guessed."""


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def without_secrets(url: str) -> str:
    """The URL with *** for its password, its query's values and each path segment like a key.

    Short numbers stay, and so does text that is no URL, even a mistyped one. Long secrets that are
    not passwords get a fingerprint, so that two cameras keep two names.

    Example:
        without_secrets("rtsp://me:hunter2@cam/live?channel=2&jwt=abc")
        # 'rtsp://me:***@cam/live?channel=2&jwt=***'
    """
    if not _MISTYPED_URL.match(url) or url.lower().startswith("file:"):
        return url
    # An @ in a parameter's value does not end a login.
    end = found.end() if (found := _BEFORE_QUERY.match(url)) else len(url)
    url = _LOGIN.sub(r"\1\2***@", url[:end]) + url[end:]
    parts = _PARTS.match(url)
    assert parts
    server, path, query = parts.groups()
    segments = [_segment(segment) for segment in path.split("/")]
    if server.lower().startswith("rtmp"):  # all after the application is the stream key
        segments[2:] = map(_hidden, path.split("/")[2:])
    return server + "/".join(segments) + query[:1] + "&".join(map(_parameter, query[1:].split("&")))


def _segment(segment: str) -> str:
    if _HARMLESS_SEGMENT.fullmatch(segment):
        return segment
    suffix = found[0] if (found := _SUFFIX.search(segment)) and "=" not in segment else ""
    return _hidden(segment.removesuffix(suffix)) + suffix


def _parameter(text: str) -> str:
    name, equals, value = text.partition("=")
    if not value.strip("=") or not _PARAMETER.fullmatch(name):  # a bare token, perhaps in Base64
        return text if _SHORT_NUMBER.fullmatch(text) else _hidden(text)
    if _PASSWORD.search(name):
        return f"{name}=***"
    return name + equals + (value if _SHORT_NUMBER.fullmatch(value) else _hidden(value))


def _hidden(text: str) -> str:
    if len(text) < _FINGERPRINTED or ("=" in text and _PASSWORD.search(text)):
        return "***"
    return "***" + hashlib.sha256(ascii(text).encode()).hexdigest()[:4]
