"""The photos and videos under a job's paths, as an index would record them."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from closeup import CloseupError
from closeup._jobs import sending
from closeup.photos.inputs import STANDARD_INPUT, gather
from closeup.photos.progress_file import Stamp
from closeup.search.disks import Disks
from closeup.search.records import FileRecord
from closeup_server.files import photo_files


class ListedFile(NamedTuple):
    """A file on the disk. Its record lacks the checksum until the file has been read."""

    path: Path  # As the user would write it.
    is_video: bool
    record: FileRecord


@dataclass
class Listing:
    """What is on the disk. Files and folders go by their real paths."""

    files: dict[str, ListedFile] = field(default_factory=dict)
    # The folders that were searched to any depth, or that were given and are not there.
    trees: set[str] = field(default_factory=set)
    # Those of files that were given one by one.
    folders: set[str] = field(default_factory=set)
    failed: dict[Path, str] = field(default_factory=dict)
    # Of the arguments that name nothing, or a folder without photos and videos: why.
    absent: dict[Path, str] = field(default_factory=dict)

    def covers(self, file: str) -> bool:
        """Whether this file would have been listed if it were there."""
        path = Path(file)
        is_beside = str(path.parent) in self.folders
        return is_beside or file in self.trees or any(str(x) in self.trees for x in path.parents)


def list_files(arguments: list[Path], index: Path, disks: Disks) -> Listing:
    listing, home, place = Listing(), os.path.realpath(index), photo_files.places()
    root_of = _root_finder()
    for argument in dict.fromkeys(arguments):
        try:
            inputs = gather([argument], None)
        except CloseupError:
            if argument == STANDARD_INPUT:
                raise
            listing.trees.add(os.path.realpath(argument))
            is_empty = os.path.isdir(argument)  # noqa: PTH112
            cause = (
                "it holds no photos or videos" if is_empty else "there is no such file or folder"
            )
            listing.absent[argument] = cause
            continue
        if STANDARD_INPUT in inputs.files:
            raise CloseupError("An index holds files. Standard input may list their paths.")
        given = frozenset(inputs.folders)
        listing.trees.update(map(os.path.realpath, given))
        for path, kind in inputs.files.items():
            if isinstance(kind, OSError):
                listing.failed[path] = sending.cause(kind)
            if kind not in ("photo", "video") or (real := place(path)) in listing.files:
                continue
            if real.startswith(home + os.sep):
                continue
            try:
                status = path.stat()
            except OSError as error:
                listing.failed[path] = sending.cause(error)
                continue
            root, is_searched = root_of(path.parent, given)
            (listing.trees if is_searched else listing.folders).add(root)
            record = FileRecord(
                os.path.relpath(real, home),
                real[len(root.rstrip(os.sep)) :].count(os.sep),
                disks.id_of(status.st_dev),
                Stamp(status.st_size, status.st_mtime_ns),
            )
            listing.files[real] = ListedFile(path, kind == "video", record)
    return listing


def _root_finder() -> Callable[[Path, frozenset[Path]], tuple[str, bool]]:
    """For a folder, gives `FileRecord`'s root, and whether all below that was searched."""

    @cache
    def root_of(folder: Path, given: frozenset[Path]) -> tuple[str, bool]:
        if given.isdisjoint([folder, *folder.parents]):
            return os.path.realpath(folder), False
        if folder in given or folder.is_symlink() or os.path.ismount(folder):
            return os.path.realpath(folder), True
        return root_of(folder.parent, given)

    return root_of
