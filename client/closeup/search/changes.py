"""Compares the disk with an index: what is new, edited, moved, deleted, or only out of reach."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from closeup import Progress
from closeup._progress import OnProgress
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
        earlier = at_place.get(real, [])
        if [(x.path, x.stamp) for x in earlier] == [(file.record.path, file.record.stamp)]:
            changes.unchanged += 1
        else:
            to_do.append(Task(file, [each.file_id for each in earlier]))

    unlisted = {
        x.file_id: at for at, own in at_place.items() if at not in listing.files for x in own
    }
    moved = _match_contents(to_do, records, unlisted, changes, on_progress)
    gone = {
        x for x, at in unlisted.items() if x not in moved and listing.covers(at) and _is_missing(at)
    }
    missing = {each: Path(unlisted[each.file_id]) for each in records if each.file_id in gone}
    _sort_missing(missing, records, listing, prune, changes)
    return changes


def _match_contents(
    tasks: list[Task],
    records: list[FileRecord],
    unlisted: dict[int, str],
    changes: Changes,
    on_progress: OnProgress,
) -> set[int]:
    """Sorts the tasks into `to_run` and `to_copy`. Returns the records of files that have moved."""
    by_content = {each.sha256: each.file_id for each in records}
    elsewhere: dict[bytes, list[int]] = defaultdict(list)
    for record in records:
        elsewhere[record.sha256] += [record.file_id] * (record.file_id in unlisted)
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
            old = next((x for x in elsewhere[digest] if _is_missing(unlisted[x])), None)
            if old is not None:
                elsewhere[digest].remove(old)
                moved.add(old)
                task.replaces.append(old)
            file = file._replace(record=replace(file.record, sha256=digest))
            changes.to_copy.append(Task(file, task.replaces, by_content[digest]))
        else:
            changes.to_run.append(task)
        on_progress(Progress("Comparing", done, len(alike), "files", has_ended=done == len(alike)))
    return moved


def _sort_missing(
    missing: dict[FileRecord, Path],
    records: list[FileRecord],
    listing: Listing,
    prune: bool,
    changes: Changes,
) -> None:
    """A file counts as deleted only if its surroundings show that its disk is there."""
    if not missing:
        return
    parents = {os.path.dirname(each) for each in listing.files}  # noqa: PTH120
    with_files = {x for each in map(Path, parents) for x in (each, *each.parents)}
    remaining = [each for each in records if each not in missing]
    roots_in_use = {_root(each) for each in remaining}
    for record, place in missing.items():
        root = place.parents[min(record.root_depth, len(place.parents)) - 1]
        nearest = next(x for x in place.parents if x in with_files or not _is_missing(str(x)))
        # Another disk may be mounted in the same place, or the mount point may hold a stray photo.
        is_another_disk = record.is_on_another_disk and _root(record) not in roots_in_use
        if prune or (root in with_files and nearest in with_files and not is_another_disk):
            changes.deleted.append(record.file_id)
        else:
            is_whole_root = root not in with_files or is_another_disk
            changes.out_of_reach[str(root if is_whole_root else nearest)] += 1


def _root(record: FileRecord) -> str:
    return record.path.rsplit(os.sep, record.root_depth)[0]


def _is_missing(path: str) -> bool:
    """Whether it is known not to exist. A failing disk or a locked folder tells nothing."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
