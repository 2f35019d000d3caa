"""Writes a report's file when its run ends."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from closeup._outputs import destinations
from closeup._outputs.guard import replacing
from closeup._outputs.report import page
from closeup._outputs.report.report import Report

log = logging.getLogger(__name__)


@contextmanager
def writing(path: Path, failures: Mapping[Any, str]) -> Iterator[Report]:
    """Gives a report to fill. A run that stops early still gets it, unless it is empty."""
    report = Report(path, failures)
    try:
        yield report
    except BaseException:
        if report.gallery.groups:
            report.notes.insert(0, "The run stopped early. This is what it had found by then.")
            _save(report)
        raise
    _save(report)


def _save(report: Report) -> None:
    destinations.make(report.path.parent)
    with destinations.writing(report.path), replacing(report.path) as partial:
        partial.write_text(page.html(report), encoding="utf-8")
    log.info("The report is in %s", report.path)
