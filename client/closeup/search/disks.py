"""Tells the disks of an archive apart, also when they take turns at one mount point."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from closeup.search.records import FileRecord, locate, new_id


class Disks:
    """A disk is known by any file that is still as the index has recorded it.

    A device's number changes from one mount to the next, and not every disk has a UUID.
    """

    def __init__(self, index: Path, records: list[FileRecord], homes: list[str]) -> None:
        self._ids = defaultdict(new_id, {index.stat().st_dev: 0})
        self._present = {0}
        for record in records:
            if record.disk_id not in self._present:
                with suppress(OSError):
                    status = os.stat(locate(homes, record.path))  # noqa: PTH116
                    if (status.st_size, status.st_mtime_ns) == record.stamp:
                        self._present.add(record.disk_id)
                        self._ids.setdefault(status.st_dev, record.disk_id)

    def id_of(self, device: int) -> int:
        return self._ids[device]

    def holds(self, record: FileRecord) -> bool:
        """Whether the disk that this file was on is there now."""
        return record.disk_id in self._present
