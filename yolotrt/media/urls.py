"""URLs: their secrets, and the ones that name a single picture."""

from __future__ import annotations

import re

from yolotrt.errors import YoloTrtError
from yolotrt.vision.pictures import read_encoded

TIMEOUT = 10.0
"""Seconds without an answer after which a connection counts as lost."""
PLAYLIST_SUFFIXES = (".m3u8", ".mpd")

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
# Up to the last @, since people paste passwords with a bare @, / or # in them.
_LOGIN = re.compile(r"\A(\w[\w+.-]*:/+)?(?:([^:/]*:).*|(?<=/)[^/]*)@", re.DOTALL)
_HOST_AND_QUERY = re.compile(r"\w[\w+.-]*:/+[^/?@:]*(:[0-9]{1,5})?(/[^?@]*)?\?[^@]*=")
_SECRET = re.compile(
    r"((?:pass\w*|pwd?|pas|psw|token|secret|key|auth\w*|sig|signature|credentials?|streamid)=)[^&]*",
    re.IGNORECASE,
)


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def without_secrets(url: str) -> str:
    """The URL with *** for its password, and for parameters such as `pwd=` and `token=`."""
    if not _HOST_AND_QUERY.match(url):  # where an @ belongs to a parameter
        url = _LOGIN.sub(r"\1\2***@", url)
    return _SECRET.sub(r"\1***", url)


def url_path(url: str) -> str:
    """All before the query, in lower case: what ends in the file's suffix."""
    return url.partition("?")[0].lower()


def fetch_picture(url: str, name: str) -> bytes | None:
    """The picture at an HTTP address, or None if a stream of pictures is served there."""
    import requests
    import urllib3

    try:
        with requests.get(url, stream=True, timeout=TIMEOUT) as response:
            if not response.ok:
                raise YoloTrtError(
                    f"{name}: the server answered {response.status_code}; check address and login"
                )
            if response.headers.get("Content-Type", "").lower().startswith("multipart/"):
                return None
            response.raw.decode_content = True
            return read_encoded(response.raw, name)  # type: ignore[arg-type]
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        # The error's own text can hold the URL, so it is neither quoted nor chained.
        raise YoloTrtError(
            f"{name}: cannot be fetched ({type(error).__name__}); check the address"
        ) from None
