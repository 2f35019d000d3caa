"""Passes each photo's result to all of a job's outputs, and counts it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from closeup import Result
from closeup._images import picture_of
from closeup._outputs.report import report_file
from closeup._outputs.report.gallery import Origin
from closeup._outputs.report.report import Report
from closeup.photos.dataset import Dataset
from closeup.photos.inputs import STANDARD_INPUT, Inputs
from closeup.photos.paths import absolute
from closeup.photos.pictures import PictureWriter
from closeup.photos.progress_file import Entry, Stamp
from closeup.photos.results_file import ResultWriter
from closeup.photos.summary import PhotoSummary


class PhotoWriter:
    def __init__(
        self,
        inputs: Inputs,
        to_do: list[Path],
        results: ResultWriter,
        pictures: PictureWriter,
        dataset: Dataset | None,
        summary: PhotoSummary,
    ) -> None:
        self._inputs, self._results, self._pictures = inputs, results, pictures
        self._dataset, self._summary, self.to_do = dataset, summary, to_do
        summary.to_do, summary.done_before = len(self.to_do), summary.to_do - len(self.to_do)
        self._report: Report | None = None

    def add(self, photo: Path, result: Result) -> str | None:
        """Writes a photo's result and its pictures. Returns why a picture is missing, if one is."""
        size, time = self._inputs.stamps[absolute(photo)] or Stamp(0, 0)
        entry = Entry(file=absolute(photo), size=size, time=time)
        self._results.require_same_build(result)
        entry, cause = self._pictures.write(photo, result, entry)
        if self._dataset and not cause:
            cause = self._dataset.add(photo, result)
        self._results.add(photo, result, entry)
        self._summary.to_do -= 1
        self._summary.done += not cause
        self._summary.without_pictures |= {photo: cause} if cause else {}
        if self._report:
            self._add_to_report(self._report, photo, result)
        return cause

    def add_error(self, photo: Path, cause: str | None) -> str | None:
        """Counts a file without a result, and returns `cause`. None means that it is no image."""
        self._summary.to_do -= 1
        self._summary.skipped["other"] += not cause
        self._summary.failed |= {photo: cause} if cause else {}
        return cause

    @contextmanager
    def reporting(self, path: Path | None) -> Iterator[None]:
        """Writes the report at its end. A resumed run with nothing to do keeps the one it has."""
        if not path or (not self.to_do and path.exists()):
            yield
            return
        with report_file.writing(path, self._summary.failed) as report:
            report.totals.update({"Photos": 0, "Objects": 0})
            if earlier := self._summary.done_before:
                note = "This run was resumed. Photos done before, which are left out here"
                report.notes.append(f"{note}: {earlier:,}.")
            self._report = report
            yield

    def _add_to_report(self, report: Report, photo: Path, result: Result) -> None:
        origin = Origin("standard input")
        if photo != STANDARD_INPUT:
            origin = Origin(str(photo), report.link_to(photo))
        report.add(origin, result.objects, lambda: picture_of(self._inputs.source(photo)))
        report.totals.update({"Photos": 1, "Objects": len(result.objects)})
        if not result.objects:
            report.totals["Photos without objects"] += 1
        if result.truncated:
            report.totals["Photos with objects past the limit"] += 1
