"""The result of a check."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from closeup._text import align


class Row(NamedTuple):
    """One stage's line in the report. With nothing `compared`, the stage is unchecked."""

    compared: int
    difference: str
    limit: str
    passes: bool


@dataclass
class Share:
    """How many of the answers were the same on the server and in the plain loop."""

    same: int = 0
    total: int = 0


@dataclass(frozen=True)
class CheckReport:
    """How far the server and the plain loop lie apart. `closeup check` prints its text."""

    stages: dict[str, Row]
    end_to_end: dict[str, Share]
    """With the plain loop on its own from the file on. These have no limit."""
    advice: list[str]
    """For each detector that seems to be fed wrongly, the keys that do better."""
    sheets: dict[str, Path]
    """Each classifier's picture of the crops that it saw."""

    @property
    def mismatches(self) -> list[str]:
        return [stage for stage, row in self.stages.items() if not row.passes]

    @property
    def ok(self) -> bool:
        """Whether every stage matches, and the photos had an object to compare."""
        has_objects = "whole photo" in self.stages or self.stages["boxes"].compared > 0
        return has_objects and not self.mismatches

    def __str__(self) -> str:
        table = [["stage", "compared", "difference", "limit", ""]]
        for stage, (compared, difference, limit, passes) in self.stages.items():
            cells = [difference, limit, "ok" if passes else "MISMATCH"]
            table.append([stage, str(compared), *(cells if compared else ["", "", "unchecked"])])
        lines = [*align(table), "", "End to end, where rounding in a resize can turn a near tie:"]
        shares = ((name, each) for name, each in self.end_to_end.items() if each.total)
        lines += (f"  {name}: {each.same} of {each.total}" for name, each in shares)
        return "\n\n".join(["\n".join(lines), *self.advice, self._verdict()])

    def _verdict(self) -> str:
        if self.mismatches:
            return f"MISMATCH in {', '.join(self.mismatches)}."
        if not self.ok:
            return "Neither side found an object, so this proves nothing. Give it other photos."
        unchecked = ", ".join(stage for stage, row in self.stages.items() if not row.compared)
        rest = f" These photos gave nothing to compare in {unchecked}." if unchecked else ""
        return f"The served cascade matches the plain loop.{rest}"
