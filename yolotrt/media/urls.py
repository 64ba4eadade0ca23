"""URLs: their secrets, and the ones that name a single picture."""

from __future__ import annotations

import re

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
