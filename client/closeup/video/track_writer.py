"""Writes each ended track to a job's file of results, its crops and its report."""

import itertools
import json
import math
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from io import FileIO
from pathlib import Path

from closeup import Cascade, Track, TrackedFrame
from closeup._images import picture_of
from closeup._jobs.job import Job
from closeup._outputs import destinations, labels
from closeup._outputs.crops import CropFolder
from closeup._outputs.csv_rows import Cells, CsvRows
from closeup._outputs.guard import Outputs
from closeup._outputs.report import report_file
from closeup._outputs.report.gallery import Category, Origin
from closeup._outputs.report.report import CROSSINGS, Report
from closeup.video.counts import Counts
from closeup.video.sources import Source

SUFFIXES = (".jsonl", ".ndjson", ".csv")

_OF_A_TRACK = ("source", "track", "start", "end", "frames")


class TrackWriter:
    """Writes the tracks of all sources' threads. Its files are finished when `files` closes."""

    def __init__(
        self,
        job: Job,
        lines: int,
        zones: list[str],
        cascade: Cascade,
        outputs: Outputs,
        failures: Mapping[str, str],
        files: ExitStack,
    ) -> None:
        self._job, self._lines, self._failures, self._files = job, range(lines), failures, files
        self._zones = zones
        self._crops = CropFolder(job.crops, job.crops_by, outputs) if job.crops else None
        self._csv: CsvRows | None = None
        if job.out and job.out.suffix.lower() == ".csv":
            ways = [f"line{line}.{x}" for line in self._lines for x in ("in", "out", "time")]
            ways += [f"zone.{zone}.{x}" for zone in zones for x in ("visits", "seconds")]
            # A track has no points of its own.
            self._csv = CsvRows(replace(cascade, points=0), [*_OF_A_TRACK, *ways, "time"])
        self._file: FileIO | None = None
        self._report: Report | None = None
        self._has_begun, self._is_whole, self._lock = False, True, threading.Lock()

    def add(self, event: TrackedFrame | Track, source: Source) -> None:
        with self._lock:
            was_whole, self._is_whole = self._is_whole, False
            # Not before the first frame, so that a mistyped command leaves earlier results alone.
            if not self._has_begun:
                self._begin()
            if isinstance(event, Track):
                self._write(self._row(event))
                if self._crops:
                    self._save_crop(self._crops, event, source)
                if self._report:
                    self._add_to_report(self._report, event, source)
            self._is_whole = was_whole

    def finish(self, counts: Iterable[Counts]) -> list[tuple[str, Path]]:
        """Returns what was written where. Nothing is claimed after a write has failed."""
        if self._report:
            self._report.notes += [each.headline() for each in counts]
        places = {"tracks": self._job.out, "crops": self._job.crops}
        return [(x, y) for x, y in places.items() if y and self._has_begun and self._is_whole]

    def _begin(self) -> None:
        self._has_begun = True
        if out := self._job.out:
            with destinations.writing(out):
                self._file = self._files.enter_context(FileIO(out, "w"))
            self._write(self._csv.head if self._csv else "")
        if path := self._job.report:
            self._report = self._files.enter_context(report_file.writing(path, self._failures))
            ways = (f"Line {line} {way}" for line in self._lines for way in ("in", "out"))
            visits = (f"Visits to {zone}" for zone in self._zones)
            self._report.totals.update(dict.fromkeys(["Tracks", *ways, *visits], 0))

    def _write(self, text: str) -> None:
        if self._job.out and self._file:
            with destinations.writing(self._job.out):
                destinations.append(self._file, destinations.encoded(text))

    def _row(self, track: Track) -> str:
        """A line of JSON, or the track's own CSV columns and then those of its best view."""
        if not self._csv:
            return json.dumps(track.to_dict()) + "\n"
        cells: Cells = {key: getattr(track, key) for key in _OF_A_TRACK} | {"time": track.best.time}
        counts = Counter((each.line, each.direction) for each in track.crossings)
        for line in self._lines:
            cells |= {f"line{line}.{way}": counts[line, way] for way in ("in", "out")}
        cells |= {f"line{each.line}.time": each.time for each in reversed(track.crossings)}
        for zone in self._zones:
            stays = [each.seconds for each in track.visits if each.zone == zone]
            cells |= {
                f"zone.{zone}.visits": len(stays),
                f"zone.{zone}.seconds": round(sum(stays), 3),
            }
        return self._csv.of_an_object(cells, track.to_object())

    def _save_crop(self, crops: CropFolder, track: Track, source: Source) -> None:
        found, place = track.to_object(), source.file or source.name
        # Another video of the same name may have left its crops here.
        stems = itertools.chain([source.stem], (f"{source.stem}-{n}" for n in itertools.count(2)))
        stem = next(each for each in stems if crops.is_free(each, place))
        label = labels.of_best([found], self._job.crops_by)
        with destinations.writing(crops.folder):
            crops.save(picture_of(track.best.image), found, place, stem, str(track.track), label)

    def _add_to_report(self, report: Report, track: Track, source: Source) -> None:
        best, ways = track.best, [f"line {each.line} {each.direction}" for each in track.crossings]
        report.totals.update(["Tracks", *map(str.capitalize, ways)])
        report.totals.update(f"Visits to {each.zone}" for each in track.visits)
        link = report.link_to(source.file) if source.file else None
        stays = [f"{each.seconds:.1f} s in {each.zone}" for each in track.visits[:3]]
        detail = ", ".join([f"#{track.track} at {best.time:.1f} s", *dict.fromkeys(ways), *stays])
        # A browser opens the video at that time.
        origin = Origin(source.name, link and f"{link}#t={best.time}", detail)
        left, top = (max(math.floor(each), 0) for each in best.box[:2])
        crossed = [Category(CROSSINGS, way) for way in ways]
        report.add(
            origin, [track.to_object()], lambda: picture_of(best.image), (left, top), crossed
        )
