"""The cfg syntax: sections of keys, read strictly and tracked.

Darknet reads some lines differently from how they look. Nobody can tell from such a line which
network was trained, so it is a fault that gives both readings. A section collects its faults
instead of raising them, so that all of a cfg's can be reported at once.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from yolotrt.darknet.spelling import near_keys, safe_suggestion
from yolotrt.darknet.training_keys import TRAINING_KEYS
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
    strays: dict[int, str] = field(default_factory=dict)
    """By line, the text that is neither a key and value nor a section's name."""
    asked: set[str] = field(default_factory=set)
    forks: dict[str, str] = field(default_factory=dict)
    """For each fork that this section cannot run without: where, and what needs it."""
    faults: dict[int, str] = field(default_factory=dict)
    """By line, what is wrong whatever the other sections say."""
    misfits: dict[int, str] = field(default_factory=dict)
    """By line, what does not fit the rest. It may only follow from another fault."""
    unsure: bool = False
    """Whether a fault leaves the layer's shape in doubt."""

    def unread(self) -> Section:
        """A copy to read once more."""
        return replace(self, asked=set(), forks={}, faults={}, misfits={}, unsure=False)

    def line_of(self, key: str | None) -> int:
        return self.entries[key].line if key in self.entries else self.line

    def fault(self, message: str, key: str | None = None, *, sizes: bool = True) -> None:
        """Note a fault. `sizes` says whether the setting at fault may decide the layer's shape."""
        self.faults.setdefault(self.line_of(key), message)
        self.unsure |= sizes

    def misfit(self, message: str, key: str | None = None) -> None:
        """Note that a setting does not fit the others, or the layers before. The first counts."""
        self.misfits = self.misfits or {self.line_of(key): message}

    def needs(self, fork: str, key: str | None = None, *, when: object = True) -> None:
        """Note that `key`, or else the section itself, is understood by one fork alone."""
        if when:
            what = f"{key}={self.entries[key].value}" if key in self.entries else f"[{self.name}]"
            self.forks.setdefault(fork, f"{self.path}:{self.line_of(key)}: {what}")

    def entry(self, key: str) -> Entry | None:
        self.asked.add(key)
        return self.entries.get(key)

    def integer(self, key: str, default: int, least: int = 0, most: int = MAX_INTEGER) -> int:
        entry = self.entry(key)
        value = self._whole(key, entry.value) if entry else default
        if least <= value <= most:
            return value
        allowed = least if least == most else f"a number from {least:,} to {most:,}"
        if entry:
            self.fault(f"{key}={value} is out of range; set {key} to {allowed}", key)
        else:
            self.misfit(f"[{self.name}] has no {key}; set {key} to {allowed}")
        return max(min(default, most), least)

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
            self.fault(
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
            message = (
                f"Darknet reads {written} as {unknown}, not {looks}; write {key}={unknown} if"
                f" the model was trained with this line, else {key}={looks} alone on its line"
            )
        else:
            reading = f" (Darknet takes an unknown one for {unknown})" if unknown else ""
            message = (
                f"{written} is not supported{reading};{safe_suggestion(looks, choices)} the"
                f" choices are {', '.join(choices)}"
            )
        self.fault(message, key, sizes=False)
        return default

    def refuse(self, *keys: str) -> None:
        """These switches change inference in ways that are not handled, so they must be off."""
        for key in keys:
            if self.flag(key):
                self.fault(refusal(f"{key} in [{self.name}]"), key, sizes=False)

    def unknown(self) -> dict[int, str]:
        """By line, the stray text, and the keys that neither were asked for nor serve training."""
        keys = self.entries.keys() - self.asked - TRAINING_KEYS
        return {self.entries[key].line: key for key in keys} | self.strays

    def check_spelling(self, kinds: Collection[str]) -> None:
        """A near miss of a key is a fault, and so is one of the `kinds` that has lost its brackets.

        Darknet ignores such a line, but the model may have been trained with either spelling.
        """
        last = max((entry.line for entry in self.entries.values()), default=0)
        for line, text in self.unknown().items():
            stray = line in self.strays
            word = re.split(r"[\s:]", text.strip())[0] if stray else text
            near = near_keys(word, self.asked, self.entries)
            if near and self.asked.isdisjoint(near_keys(word, {*near, *TRAINING_KEYS})):
                continue  # it is nearer to a key that only serves training
            if stray and (near or (line < last and word.lower().rstrip("]") in kinds)):
                self.faults[line] = (
                    f"found {quoted(text)} in place of key=value or a [section]; correct the"
                    " line, or put # before it if the model was trained with it"
                )
            elif near:
                self.faults[line] = (
                    f"unknown key {quoted(text)} in [{self.name}]; did you mean"
                    f" {' or '.join(near)}? Darknet ignores it, so remove it if the model was"
                    " trained with this line"
                )
            self.unsure |= line in self.faults

    def _number(self, key: str, text: str) -> float:
        text = text.lstrip(" \t").rstrip()
        joined = _BLANKS.sub("", text)
        if len(joined) > 64 or not _NUMBER.fullmatch(joined):
            self.fault(f"{key} needs a number, not {quoted(text)}; correct the line", key)
            return 0
        if joined != text and _SPACED.search(text):
            self.fault(
                f"Darknet reads {quoted(text)} in {key} as {joined}; write {joined} if the model"
                " was trained with this line, else put a comma between the numbers",
                key,
            )
        value = float(joined.rstrip("f"))
        if abs(value) > 1e9:
            self.fault(f"{joined} is too large for {key}; the limit is a billion", key)
            return 0
        return value

    def _whole(self, key: str, text: str) -> int:
        value = self._number(key, text)
        if not _WHOLE.fullmatch(_BLANKS.sub("", text).rstrip()):
            self.fault(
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


def some(items: Collection[object], most: int = 12) -> str:
    """The first few, and how many more there are."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, list(items)[:most])) + rest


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
        if code[0] == "[":
            if len(sections) > MAX_LAYERS:
                raise YoloTrtError(
                    f"{path}:{number}: is over the limit of {MAX_LAYERS:,} layers; use fewer"
                )
            name = code[1:-1] if code[-1] == "]" else code  # no layer kind has a bracket
            sections.append(Section(path, _BLANKS.sub("", name), number))
        elif not sections:  # Darknet crashes on such a line
            raise YoloTrtError(
                f"{path}:{number}: found {quoted(code)} in place of [net]; give a Darknet cfg,"
                " saved as UTF-8"
            )
        elif equals:
            entry = Entry(value.strip(" \t"), line[end:].strip(), number)
            sections[-1].entries.setdefault(_BLANKS.sub("", key), entry)  # the first one wins
        else:
            sections[-1].strays[number] = code
    return sections
