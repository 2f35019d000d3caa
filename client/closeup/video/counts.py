"""Counts tracks, their crossings and their visits, by label and by class."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from closeup import Cascade, DetectedObject, Track, TrackedFrame, printable
from closeup._sources.overload import OverloadMonitor
from closeup._text import align

_ALL = ("", "all")


class Counts:
    """One source's tracks and crossings. As text, it is the table that ends `closeup track`.

    `lines` is their number, and `zones` their names. With a `cascade`, it also counts by each
    classifier's classes.
    """

    def __init__(
        self,
        name: str = "",
        lines: int = 0,
        cascade: Cascade | None = None,
        zones: Sequence[str] = (),
    ) -> None:
        self._name, self._lines = name, lines
        self._zones = dict.fromkeys(zones)
        classifiers = cascade.classifiers if cascade else {}
        # Text is left out: every number plate would get a row.
        self._classifiers = [x for x, y in classifiers.items() if y.output == "classes"]
        self.frames, self._time, self.dropped = 0, 0.0, 0
        self._overload = OverloadMonitor()
        # By a group, which is "label" or a classifier, and a label in it.
        self._rows: dict[tuple[str, str], Counter[object]] = defaultdict(Counter, {_ALL: Counter()})

    def add(self, event: TrackedFrame | Track) -> None:
        """Counts what `Client.track` yields."""
        if isinstance(event, TrackedFrame):
            self.frames, self._time, self.dropped = self.frames + 1, event.time, event.dropped
            self._overload.see(event.time, event.dropped)
            return
        columns = ["tracks", *((each.line, each.direction) for each in event.crossings)]
        self._lines = max([self._lines, *(each.line + 1 for each in event.crossings)])
        labels = [("label", event.label)] if event.label else []
        for row in dict.fromkeys([_ALL, *labels, *self._classes(event.to_object())]):
            self._rows[row].update(columns)
            for visit in event.visits:
                self._zones[visit.zone] = None
                self._rows[row].update(
                    {(visit.zone, "visits"): 1, (visit.zone, "ms"): round(1000 * visit.seconds)}
                )

    def tracks(self, label: str | None = None, by: str = "label") -> int:
        """The ended tracks: all, or those with a label of the detector or the classifier `by`."""
        return self._row(label, by)["tracks"]

    def crossings(
        self,
        direction: Literal["in", "out"],
        line: int = 0,
        label: str | None = None,
        by: str = "label",
    ) -> int:
        """How often those tracks have crossed a line in one direction."""
        return self._row(label, by)[line, direction]

    def visits(self, zone: str, label: str | None = None, by: str = "label") -> int:
        """How often those tracks have been in a zone."""
        return self._row(label, by)[zone, "visits"]

    def mean_seconds(self, zone: str, label: str | None = None, by: str = "label") -> float:
        """How long such a visit has lasted on average."""
        return self._row(label, by)[zone, "ms"] / 1000 / max(self.visits(zone, label, by), 1)

    def headline(self) -> str:
        """The frames that were tracked and dropped, in words."""
        dropped = f", and {self.dropped:,} dropped to keep up" * bool(self.dropped)
        dropped += f". {warning}" if (warning := self._overload.warning) else ""
        return f"{printable(self._name)}  {self.frames:,} frames in {self._time:.1f} s{dropped}"

    def __str__(self) -> str:
        ways = [(line, way) for line in range(self._lines) for way in ("in", "out")]
        heads = [way if self._lines == 1 else f"line {line} {way}" for line, way in ways]
        heads += [f"{zone} {x}" for zone in self._zones for x in ("visits", "mean s")]
        groups = ["", "label", *self._classifiers]
        rows = sorted(
            self._rows.items(), key=lambda x: (groups.index(x[0][0]), -x[1]["tracks"], x[0][1])
        )
        cells = [[*row, *(str(counts[x]) for x in ("tracks", *ways))] for row, counts in rows]
        for own in cells:
            by, label = own[:2]
            for zone in self._zones:
                own += (
                    str(self.visits(zone, label, by)),
                    f"{self.mean_seconds(zone, label, by):.1f}",
                )
        return "\n  ".join([self.headline(), *align([["by", "", "tracks", *heads], *cells])])

    def _row(self, label: str | None, by: str) -> Counter[object]:
        return self._rows.get(_ALL if label is None else (by, label), Counter())

    def _classes(self, found: DetectedObject) -> Iterator[tuple[str, str]]:
        for name, ranked in found.classifications.items():
            if name in self._classifiers:
                yield name, ranked[0].label if ranked else "(none)"
        for parts in found.parts.values():
            for each in parts:
                yield from self._classes(each)
