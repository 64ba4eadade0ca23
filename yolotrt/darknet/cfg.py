"""The cfg syntax: sections of keys, read strictly and tracked.

Darknet reads some lines differently from how they look. Nobody can tell from such a line which
network was trained, so it is an error that gives both readings.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from yolotrt.darknet.unsupported import refusal
from yolotrt.errors import YoloTrtError
from yolotrt.files import PathLike, read_text, split_lines

MAX_BYTES = 1 << 20
MAX_LAYERS = 4096
MAX_LINE = 4096
MAX_INTEGER = 1 << 24

_BLANKS = re.compile(r"[ \t]+")
_COMMENT = re.compile(r"#|;|//")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?f?")
_SPACED = re.compile(r"[0-9.][ \t]+[0-9.]")
_WHOLE = re.compile(r"[+-]?[0-9]{1,18}(\.0*)?")


@dataclass(frozen=True)
class Entry:
    value: str
    comment: str
    line: int

    @property
    def items(self) -> list[str]:
        return self.value.rstrip().rstrip(", \t").split(",")


@dataclass
class Section:
    """One `[name]` and its keys. It remembers which were asked for, and which fork they need."""

    path: PathLike
    name: str
    line: int
    entries: dict[str, Entry] = field(default_factory=dict)
    asked: set[str] = field(default_factory=set)
    forks: dict[str, str] = field(default_factory=dict)
    """For each fork that this section cannot run without: where, and what needs it."""

    def where(self, key: str | None = None) -> str:
        line = self.entries[key].line if key in self.entries else self.line
        return f"{self.path}:{line}"

    def error(self, message: str, key: str | None = None) -> YoloTrtError:
        return YoloTrtError(f"{self.where(key)}: {message}")

    def needs(self, fork: str, key: str | None = None, *, when: object = True) -> None:
        """Note that `key`, or else the section itself, is understood by one fork alone."""
        if when:
            what = f"{key}={self.entries[key].value}" if key in self.entries else f"[{self.name}]"
            self.forks.setdefault(fork, f"{self.where(key)}: {what}")

    def entry(self, key: str) -> Entry | None:
        self.asked.add(key)
        return self.entries.get(key)

    def integer(self, key: str, default: int, least: int = 0, most: int = MAX_INTEGER) -> int:
        entry = self.entry(key)
        value = self._whole(key, entry.value) if entry else default
        if not least <= value <= most:
            given = f"{key}={value} is out of range" if entry else f"[{self.name}] has no {key}"
            allowed = least if least == most else f"a number from {least:,} to {most:,}"
            raise self.error(f"{given}; set {key} to {allowed}", key)
        return value

    def flag(self, key: str) -> bool:
        return self.integer(key, 0, -MAX_INTEGER) != 0

    def number(self, key: str, default: float) -> float:
        entry = self.entry(key)
        return self._number(key, entry.value) if entry else default

    def numbers(self, key: str) -> list[float]:
        """A list whose surplus Darknet ignores, so that a trailing comma does no harm."""
        entry = self.entry(key)
        return [self._number(key, item) for item in entry.items] if entry else []

    def indexes(self, key: str, noun: str, *, comment_counts: bool = True) -> list[int]:
        """A list that Darknet takes to have one item more than it has commas."""
        entry = self.entry(key)
        if entry is None:
            return []
        items = [self._whole(key, item) for item in entry.items]
        hidden = entry.comment.split(",")[1:] if comment_counts else []
        read = [*items, *[0] * (entry.value.count(",") + 1 - len(items)), *map(_atoi, hidden)]
        if read != items:
            looks, reads = (",".join(map(str, listed)) for listed in (items, read))
            raise self.error(
                f"Darknet reads the extra comma in {key} as {noun} {read[len(items)]}; write"
                f" {key}={reads} if the model was trained with this line, else {key}={looks}",
                key,
            )
        return items

    def choice(self, key: str, choices: Collection[str], default: str, unknown: str = "") -> str:
        """A word. `unknown` is what Darknet takes for one that it does not recognise."""
        entry = self.entry(key)
        if entry is None:
            return default
        word = _BLANKS.sub("", entry.value)
        if word in choices and not entry.comment:
            return word
        looks = word.strip().strip("\"',").lower()
        if looks in choices and unknown in ("", looks):
            return looks
        written = quoted(f"{key}={entry.value} {entry.comment}".strip(" "))
        if looks in choices:
            raise self.error(
                f"Darknet reads {written} as {unknown}, not {looks}; write {key}={unknown} if"
                f" the model was trained with this line, else {key}={looks} alone on its line",
                key,
            )
        reading = f" (Darknet takes an unknown one for {unknown})" if unknown else ""
        raise self.error(
            f"{written} is not supported{reading};{suggestion(looks, choices)} the choices are"
            f" {', '.join(choices)}",
            key,
        )

    def refuse(self, *keys: str) -> None:
        """Fail if any of these switches, which change inference in ways not handled, is on."""
        for key in keys:
            if self.flag(key):
                raise self.error(refusal(f"{key} in [{self.name}]"), key)

    def finish(self, harmless: Collection[str]) -> None:
        """Fail on any key that was never asked for and is not known to be harmless."""
        for key in self.entries:
            if key not in self.asked and key not in harmless:
                hint = suggestion(key.lower(), sorted({*self.asked, *harmless}))
                raise self.error(
                    f"unknown key {quoted(key)} in [{self.name}];{hint} Darknet ignores it, so"
                    " remove it if the model was trained with this line",
                    key,
                )

    def _number(self, key: str, text: str) -> float:
        text = text.lstrip(" \t").rstrip()
        joined = _BLANKS.sub("", text)
        if len(joined) > 64 or not _NUMBER.fullmatch(joined):
            raise self.error(f"{key} needs a number, not {quoted(text)}; correct the line", key)
        if joined != text and _SPACED.search(text):
            raise self.error(
                f"Darknet reads {quoted(text)} in {key} as {joined}; write {joined} if the model"
                " was trained with this line, else put a comma between the numbers",
                key,
            )
        value = float(joined.rstrip("f"))
        if abs(value) > 1e9:
            raise self.error(f"{joined} is too large for {key}; the limit is a billion", key)
        return value

    def _whole(self, key: str, text: str) -> int:
        value = self._number(key, text)
        if not _WHOLE.fullmatch(_BLANKS.sub("", text).rstrip()):
            raise self.error(
                f"Darknet reads {quoted(text.strip())} in {key} as {_atoi(text)}; write that if"
                " the model was trained with this line, else the whole number meant",
                key,
            )
        return int(value)


def _atoi(text: str) -> int:
    digits = re.match(r"[+-]?[0-9]{1,18}", _BLANKS.sub("", text))
    return int(digits[0]) if digits else 0


def quoted(text: str) -> str:
    """A user's text, short and with its invisible characters spelt out."""
    return repr(text[:60]) + "..." * (len(text) > 60)


def suggestion(word: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(word[:64], choices, n=1)
    return f" did you mean {close[0]}?" if close else ""


def read_sections(path: PathLike) -> list[Section]:
    # Comments may be in any encoding; nothing else may be other than ASCII.
    lines = split_lines(read_text(path, MAX_BYTES, errors="replace"))
    sections: list[Section] = []
    for number, line in enumerate(lines, 1):
        comment = line and _COMMENT.search(line)
        end = comment.start() if comment else len(line)
        code = line[:end].strip(" \t")  # to Darknet, a no-break space is part of a word
        if not code.strip():
            continue
        if len(code) > MAX_LINE:
            raise YoloTrtError(
                f"{path}:{number}: is over the limit of {MAX_LINE:,} characters a line; shorten it"
            )
        key, equals, value = code.partition("=")
        if code[0] == "[" and code[-1] == "]":
            if len(sections) > MAX_LAYERS:
                raise YoloTrtError(
                    f"{path}:{number}: is over the limit of {MAX_LAYERS:,} layers; use fewer"
                )
            sections.append(Section(path, _BLANKS.sub("", code[1:-1]), number))
        elif equals and sections:
            entry = Entry(value.strip(" \t"), line[end:].strip(), number)
            sections[-1].entries.setdefault(_BLANKS.sub("", key), entry)  # the first one wins
        else:
            expected = (
                "key=value or a [section]; correct the line, or put # before it"
                if sections
                else "[net]; give a Darknet cfg, saved as UTF-8"
            )
            raise YoloTrtError(f"{path}:{number}: found {quoted(code)} in place of {expected}")
    return sections
