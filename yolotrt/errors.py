"""The one exception that users have to catch."""


class YoloTrtError(Exception):
    """Something a user can cause and fix. The message is one line: what, why, and the remedy."""
