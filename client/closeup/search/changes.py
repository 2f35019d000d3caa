"""Compares the disk with an index: what is new, edited, moved, deleted, or only out of reach."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from closeup import Progress
from closeup._progress import OnProgress
from closeup.search.disks import Disks
from closeup.search.listing import ListedFile, Listing
from closeup.search.records import FileRecord, checksum, locate


class Task(NamedTuple):
    """A file whose entries are to be stored."""

    file: ListedFile
    # The records that they replace: the file's own, and the one of its old name.
    replaces: list[int]
    # A record of the same content. With it, no network has to run.
    same_as: int | None = None


@dataclass
class Changes:
    """What makes an index match the disk."""

    unchanged: int = 0
    to_run: list[Task] = field(default_factory=list)
    to_copy: list[Task] = field(default_factory=list)
    deleted: list[int] = field(default_factory=list)
    # For each folder that may be on an unplugged disk, how many files the index keeps of it.
    out_of_reach: Counter[str] = field(default_factory=Counter)


def compare(
    listing: Listing,
    records: list[FileRecord],
    homes: list[str],
    disks: Disks,
    prune: bool,
    on_progress: OnProgress,
) -> Changes:
    """Reads only the files that could be copies of indexed ones, and writes nothing."""

    def counts(place: str) -> bool:
        return place in listing.files or listing.covers(place) or os.path.lexists(place)

    changes, at_place = Changes(), defaultdict(list)
    for record in records:
        at_place[locate(homes, record.path, counts)].append(record)

    to_do = []
    for real, file in listing.files.items():
        earlier = list(filter(disks.holds, at_place.get(real, [])))
        if [(x.path, x.stamp) for x in earlier] == [(file.record.path, file.record.stamp)]:
            changes.unchanged += 1
        else:
            to_do.append(Task(file, [each.file_id for each in earlier]))

    # The file at a record's place may be another one, on another disk.
    unlisted = {
        x: at
        for at, own in at_place.items()
        for x in own
        if at not in listing.files or not disks.holds(x)
    }

    def is_gone(record: FileRecord) -> bool:
        return unlisted[record] in listing.files or _is_missing(unlisted[record])

    def may_have_moved(old: FileRecord, new: FileRecord) -> bool:
        # Elsewhere on the index's own disk, it is only a copy of one whose disk is away.
        is_the_same = bool(disks.holds(old) or new.disk_id or old.path == new.path)
        return old in unlisted and is_gone(old) and is_the_same

    moved = _match_contents(to_do, records, may_have_moved, changes, on_progress)
    missing = {
        x: Path(at)
        for x, at in unlisted.items()
        if x not in moved and listing.covers(at) and is_gone(x)
    }
    _sort_missing(missing, disks, listing, prune, changes)
    return changes


def _match_contents(
    tasks: list[Task],
    records: list[FileRecord],
    may_have_moved: Callable[[FileRecord, FileRecord], bool],
    changes: Changes,
    on_progress: OnProgress,
) -> set[FileRecord]:
    """Sorts the tasks into `to_run` and `to_copy`. Returns the records of files that have moved."""
    by_content = {each.sha256: each.file_id for each in records}
    unmoved: dict[bytes, list[FileRecord]] = defaultdict(list)
    for record in records:
        unmoved[record.sha256].append(record)
    sizes, moved = {each.stamp.size for each in records}, set()
    changes.to_run = [each for each in tasks if each.file.record.stamp.size not in sizes]
    alike = [each for each in tasks if each.file.record.stamp.size in sizes]
    for done, task in enumerate(alike, 1):
        file = task.file
        try:
            digest = checksum(file.path, file.record.stamp)
        except OSError:
            digest = b"unreadable"  # Running it gives the cause.
        if digest in by_content:
            old = next((x for x in unmoved[digest] if may_have_moved(x, file.record)), None)
            if old is not None:
                unmoved[digest].remove(old)
                moved.add(old)
                task.replaces.append(old.file_id)
            file = file._replace(record=replace(file.record, sha256=digest))
            changes.to_copy.append(Task(file, task.replaces, by_content[digest]))
        else:
            changes.to_run.append(task)
        on_progress(Progress("Comparing", done, len(alike), "files", has_ended=done == len(alike)))
    return moved


def _sort_missing(
    missing: dict[FileRecord, Path],
    disks: Disks,
    listing: Listing,
    prune: bool,
    changes: Changes,
) -> None:
    """A file counts as deleted only if its surroundings show that its disk is there."""
    if not missing:
        return
    parents = {os.path.dirname(each) for each in listing.files}  # noqa: PTH120
    with_files = {x for each in map(Path, parents) for x in (each, *each.parents)}
    for record, place in missing.items():
        root = place.parents[min(record.root_depth, len(place.parents)) - 1]
        nearest = next(x for x in place.parents if x in with_files or not _is_missing(str(x)))
        # Another disk may be mounted in the same place, or the mount point may hold a stray photo.
        is_another_disk = not disks.holds(record)
        if prune or (root in with_files and nearest in with_files and not is_another_disk):
            changes.deleted.append(record.file_id)
        else:
            is_whole_root = root not in with_files or is_another_disk
            changes.out_of_reach[str(root if is_whole_root else nearest)] += 1


def _is_missing(path: str) -> bool:
    """Whether it is known not to exist. A failing disk or a locked folder tells nothing."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
