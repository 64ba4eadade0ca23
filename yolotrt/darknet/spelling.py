"""Guesses what a misspelt name stands for."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import SequenceMatcher, get_close_matches

_SYNONYMS = {
    "silu": "swish",
    "sigmoid": "logistic",
    "hardtanh": "hardtan",
    "identity": "linear",
    "none": "linear",
    "convolution": "convolutional",
    "conv2d": "convolutional",
    "maxpooling": "maxpool",
    "concat": "route",
}
"""Other frameworks' names for what Darknet has."""


def suggestion(word: str, choices: Collection[str]) -> str:
    """A question that names the closest choice, for lists in which a wrong guess does no harm."""
    close = get_close_matches(word[:64], choices, n=1)
    return f" did you mean {close[0]}?" if close else ""


def safe_suggestion(word: str, choices: Collection[str]) -> str:
    """Like `suggestion`, but never a choice that merely looks like the word.

    SiLU is not SELU, nor is hardswish hard_mish, nor yolov5 yolov4. So this knows synonyms, and
    otherwise allows only a slip of the fingers.
    """
    plain = _plain(word)
    if _SYNONYMS.get(plain) in choices:
        return f" {plain} is {_SYNONYMS[plain]} in Darknet;"
    close = [choice for choice in choices if _is_slip(plain, _plain(choice))]
    return f" did you mean {close[0]}?" if len(close) == 1 else ""


def near_keys(word: str, keys: Collection[str], given: Collection[str] = ()) -> list[str]:
    """The keys that a word is nearest to, if it may be a misspelling of one.

    Beside a key that is `given` too, only a very close word counts: other tools add keys such as
    `num_classes`, and nobody writes a key twice to misspell it once.
    """
    word, scores = _plain(word), {}
    for key in keys:
        plain = _plain(key)
        if 2 * min(len(word), len(plain)) > max(len(word), len(plain)):
            score = 0.9 if sorted(word) == sorted(plain) else _likeness(word, plain)
            short = len(word) == len(plain) == 3
            if score >= (0.85 if key in given else 0.66 if short else 0.75):
                scores[key] = score
    return sorted(key for key, score in scores.items() if score == max(scores.values()))


def _plain(word: str) -> str:
    return re.sub("[^a-z0-9]", "", word[:64].lower())


def _likeness(word: str, other: str) -> float:
    return SequenceMatcher(None, word, other).ratio()


def _is_slip(word: str, name: str) -> bool:
    """Whether letters are only swapped, or one letter of a long name is wrong."""
    if word[:1] != name[:1] or re.findall("[0-9]", word) != re.findall("[0-9]", name):
        return False
    if word.startswith(name):  # a suffix makes another name, as in yolov4x
        return word == name
    word, name = word.replace("y", "i"), name.replace("y", "i")
    shared = round(_likeness(word, name) * (len(word) + len(name)) / 2)
    one_letter = shared >= max(len(word), len(name)) - 1 and len(word) + len(name) > 10
    return one_letter or sorted(word) == sorted(name)
