"""Counts the photos, boxes and crops that a figure leaves out."""

from collections import Counter
from dataclasses import dataclass, field

_PLURALS = {"box": "boxes", "class": "classes"}


@dataclass
class LeftOut:
    """Counts by a noun and a reason, such as "photo" and "that can't be read"."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, count: int, noun: str, reason: str) -> None:
        if count:
            self.counts[noun, reason] += count

    def lines(self) -> list[str]:
        return [f"Left out: {counted(n, noun)} {why}" for (noun, why), n in self.counts.items()]

    def to_json(self) -> list[dict[str, object]]:
        return [{"count": n, "of": noun, "reason": why} for (noun, why), n in self.counts.items()]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun if count == 1 else _PLURALS.get(noun, f'{noun}s')}"
