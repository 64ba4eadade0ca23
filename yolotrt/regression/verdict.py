"""The outcome of `verify`, and its report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from yolotrt.regression.causes import Cause
from yolotrt.regression.golden import Tolerance
from yolotrt.regression.matching import Match
from yolotrt.text import counted, printable

SCORES = "scores"
"""The entry of `Verification.unchecked` for results that have no scores at all."""


@dataclass(frozen=True)
class Check:
    """The outcome for one picture, or for what is known of the model."""

    name: str
    match: Match | None = None
    problem: str | None = None
    """What fails the check apart from its detections."""
    notes: tuple[str, ...] = ()
    problem_kind: str = ""
    """For a picture, the problem in a few words by which pictures are counted."""

    @property
    def passed(self) -> bool:
        return not self.problem and (self.match is None or self.match.passed)

    @property
    def summary(self) -> str:
        return self.problem or (self.match.summary if self.match else "accepted")

    def details(self) -> list[str]:
        return [*self.notes, *map(str, self.match.differences if self.match else ())]

    def noting(self, note: str) -> Check:
        return replace(self, notes=(*self.notes, note))


@dataclass(frozen=True)
class Verification:
    """It is true if it passed, and prints as the report."""

    name: str
    tolerance: Tolerance
    """The widest that any picture was given, with the rounding of both sides."""
    model: Check
    pictures: tuple[Check, ...]
    advice: str
    """What to try next, should pictures differ for no known cause."""
    causes: tuple[Cause, ...] = ()
    """The patterns in the differences."""
    unchecked: tuple[str, ...] = ()
    """What could not be compared, such as the scores of a format that has none."""
    snapshot: bool = False
    """Whether the golden file holds yolotrt's own results, and not Darknet's."""

    @property
    def checks(self) -> tuple[Check, ...]:
        return (self.model, *self.pictures)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def title(self) -> str:
        mark = " (a snapshot of yolotrt's own results, not Darknet's)"
        return self.name + mark * self.snapshot

    @property
    def reason(self) -> str:
        """Why it failed, or how closely it passed."""
        total, tolerance = counted(len(self.pictures), "picture"), self.tolerance
        limits = f"{tolerance.pixels:.4g} px"
        if SCORES not in self.unchecked:
            limits = f"{tolerance.score:.4g} in score and {limits}"
        reasons = [self.model.problem] if self.model.problem else []
        kinds = Counter(check.problem_kind for check in self.pictures if check.problem)
        reasons += [f"{count:,} of {total} {kind}" for kind, count in kinds.items()]
        if differing := self._differing():
            verb = "differs" if differing == 1 else "differ"
            text = f"{differing:,} of {total} {verb} beyond {limits}"
            causes = "; ".join(cause.text for cause in self.causes)
            reasons.append(f"{text}: {causes}" if causes else text)
        if not reasons:
            reasons = [f"{len(self.pictures):,} of {total} within {limits}"]
        if self.unchecked:
            reasons.append(f"not checked: {', '.join(self.unchecked)}")
        return "; ".join(reasons)

    def lines(self, limit: int | None = 10) -> Iterator[str]:
        """The report, with at most `limit` differences a picture. Its last line is the verdict."""
        for check in self.checks:
            details = check.details()
            if check is not self.model or details or not check.passed:
                yield printable(
                    f"{'ok  ' if check.passed else 'FAIL'} {check.name}: {check.summary}"
                )
            yield from (f"       {printable(line)}" for line in details[:limit])
            if limit is not None and len(details) > limit:
                yield f"       and {len(details) - limit:,} more"
        if self._differing() and not (self.causes or self.model.problem):
            yield printable(self.advice)
        yield printable(f"{'PASSED' if self else 'FAILED'} {self.title}: {self.reason}")

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def _differing(self) -> int:
        return sum(not check.passed and not check.problem for check in self.pictures)
