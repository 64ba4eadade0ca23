"""One row of a comparison."""

from __future__ import annotations

from dataclasses import dataclass, field

from yolotrt.regression.causes import Cause


@dataclass(frozen=True)
class Stage:
    name: str
    measure: str
    differs: bool | None
    """By more than rounding explains. None where a side does not give this stage."""
    causes: list[Cause] = field(default_factory=list)
    """Given where the difference arises here, and does not just follow from an earlier one."""

    @property
    def verdict(self) -> str:
        if self.differs is None:
            return "not given"
        return "DEPARTS" if self.causes else "differs" if self.differs else "ok"


def not_given(name: str, remark: str = "") -> Stage:
    return Stage(name, remark, None)
