"""The record of the photos that have gone into a data set, and of those that are on their way.

A photo first waits in a hidden folder, as its picture and a JSON file that is written last. It
leaves that folder only when the data set and the record both have it. Each step can be repeated,
so the next run completes what a killed one began.
"""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from closeup import CloseupError
from closeup.photos.dataset import files
from closeup.photos.dataset.samples import Annotation, Sample

FILE_NAME = ".closeup-dataset.jsonl"
_WAITING = ".closeup-waiting"
_FORMAT = 1


@dataclass(frozen=True)
class Record:
    name: str  # Of the picture in images/.
    photo: str  # As the job was given it.
    digest: str  # Of the photo's bytes, by which it is known under any name.
    stamp: str  # A digest of its place, size and time, by which it is known without being read.


class Journal:
    """JSON Lines: what kind of data set it is, and then a record for each photo."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._file, self._room = folder, folder / FILE_NAME, folder / _WAITING
        self.settings: dict[str, Any] = {}
        self.names: dict[str, str] = {}  # By digest.
        self.stamps: set[str] = set()
        self._waiting: list[tuple[Record, Sample]] = []

    def read(self) -> None:
        first, *lines = self._file.read_bytes().splitlines() or [b""]
        with suppress(ValueError, TypeError):
            self.settings = {**json.loads(first)}
        if self.settings.pop("format", None) != _FORMAT:
            raise CloseupError(f"{self._file} is damaged, or a newer Closeup wrote it.")
        for line in lines:
            # A line may be cut short.
            with suppress(ValueError, TypeError):
                self._note(Record(**json.loads(line)))
        for path in sorted(self._room.glob("*.json"), key=lambda x: x.stat().st_mtime_ns):
            with suppress(ValueError):
                fields = json.loads(path.read_bytes())
                annotations = [Annotation(**each) for each in fields["sample"].pop("annotations")]
                record = Record(**fields["record"])
                self._waiting.append((record, Sample(**fields["sample"], annotations=annotations)))
                self._note(record)

    def start(self, settings: dict[str, Any]) -> None:
        """Begins a new one."""
        shutil.rmtree(self._room, ignore_errors=True)
        self._file.unlink(missing_ok=True)
        files.create(self._file, json.dumps({"format": _FORMAT, **settings}) + "\n")
        self.settings = settings

    def remember(self, record: Record) -> None:
        """Notes another place or time of a photo that it has."""
        # One that still waits must not be on record: its files may yet be lost.
        if record.stamp not in self.stamps and not self._place(record, ".json").exists():
            files.append_line(self._file, json.dumps(asdict(record)))
            self._note(record)

    def stage(self, record: Record, sample: Sample, picture: bytes) -> None:
        self._room.mkdir(exist_ok=True)
        self._place(record, ".json").unlink(missing_ok=True)
        self._place(record, ".picture").write_bytes(picture)
        fields = {"record": vars(record), "sample": sample}
        files.create(self._place(record, ".json"), json.dumps(fields, default=vars))
        self._waiting.append((record, sample))
        self._note(record)

    def publish(self, write_labels: Callable[[Sequence[Sample]], None]) -> None:
        """Labels go first, because a trainer takes a picture without them for background."""
        if self._waiting:
            write_labels([sample for _, sample in self._waiting])
        for record, _ in self._waiting:
            picture, target = self._place(record, ".picture"), self._folder / "images" / record.name
            if picture.exists():
                if os.path.lexists(target):
                    raise CloseupError(f"{target} is in the way of {record.photo}. Rename it.")
                shutil.move(picture, target)
            files.append_line(self._file, json.dumps(asdict(record)))
            self._place(record, ".json").unlink(missing_ok=True)
        self._waiting.clear()

    def tidy(self) -> None:
        """After `publish`, only halves of files can be left."""
        shutil.rmtree(self._room, ignore_errors=True)

    def _place(self, record: Record, suffix: str) -> Path:
        return self._room / f"{record.digest}{suffix}"

    def _note(self, record: Record) -> None:
        self.names[record.digest] = record.name
        self.stamps.add(record.stamp)
