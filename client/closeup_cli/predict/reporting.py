"""What `closeup predict --report` puts in the report."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from closeup import Result
from closeup._images import picture_of
from closeup_cli import sending
from closeup_cli.predict import report_file
from closeup_cli.predict.inputs import STANDARD_INPUT, Inputs
from closeup_cli.report.gallery import Source
from closeup_cli.report.report import Report


class Reporter:
    def __init__(self, report: Report, inputs: Inputs) -> None:
        self._report, self._source = report, inputs.source
        report.totals.update({"Photos": 0, "Objects": 0})
        for path, kind in inputs.files.items():
            if isinstance(kind, OSError):
                self.fail(path, kind)

    def add(self, photo: Path, result: Result) -> None:
        report = self._report
        source = Source("standard input")
        if photo != STANDARD_INPUT:
            source = Source(str(photo), report.link_to(photo))
        report.add(source, result.objects, lambda: picture_of(self._source(photo)))
        report.totals.update({"Photos": 1, "Objects": len(result.objects)})
        if not result.objects:
            report.totals["Photos without objects"] += 1
        if result.truncated:
            report.totals["Photos with objects past the limit"] += 1

    def fail(self, photo: Path, error: Exception) -> None:
        self._report.fail(str(photo), sending.cause(error))
        self._report.totals["Failures"] += 1


@contextmanager
def reporter(path: Path | None, inputs: Inputs, todo: int) -> Iterator[Reporter | None]:
    """A resumed run with nothing left to do keeps the report that it has."""
    if not path or (not todo and path.exists()):
        yield None
        return
    with report_file.written(path) as report:
        if earlier := len(inputs.photos) - todo:
            report.notes.append(
                f"This run was resumed. Photos done before, which are left out here: {earlier:,}."
            )
        yield Reporter(report, inputs)
