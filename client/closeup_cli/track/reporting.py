"""What `closeup track --report` puts in the report."""

import math
from collections.abc import Iterable, Mapping

from closeup import Track
from closeup._images import picture_of
from closeup_cli.report.gallery import Shelf, Source
from closeup_cli.report.report import CROSSINGS, Report
from closeup_cli.track.counts import Counts
from closeup_cli.track.feeds import Feed


class Reporter:
    def __init__(self, report: Report, lines: int) -> None:
        self._report = report
        ways = (f"Line {line} {way}" for line in range(lines) for way in ("in", "out"))
        report.totals.update(dict.fromkeys(["Tracks", *ways], 0))

    def add(self, track: Track, feed: Feed) -> None:
        report, best = self._report, track.best
        ways = [f"line {each.line} {each.direction}" for each in track.crossings]
        report.totals.update(["Tracks", *map(str.capitalize, ways)])
        link = report.link_to(feed.file) if feed.file else None
        detail = ", ".join([f"#{track.track} at {best.time:.1f} s", *dict.fromkeys(ways)])
        # A browser opens the video at that time.
        source = Source(feed.name, link and f"{link}#t={best.time}", detail)
        left, top = (max(math.floor(each), 0) for each in best.box[:2])
        crossed = [Shelf(CROSSINGS, way) for way in ways]
        found = [track.to_object()]
        report.add(source, found, lambda: picture_of(best.image), (left, top), crossed)

    def sum_up(self, counts: Iterable[Counts], failures: Mapping[str, str]) -> None:
        self._report.notes += [each.summary() for each in counts]
        for name, cause in failures.items():
            self._report.fail(name, cause)
            self._report.totals["Failures"] += 1
