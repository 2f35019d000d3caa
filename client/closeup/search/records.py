"""What an index holds: files, and the entries of each."""

import hashlib
import os
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from closeup._types import Array
from closeup.photos.progress_file import Stamp

Box = tuple[float, float, float, float]


def new_id() -> int:
    return secrets.randbits(63)


@dataclass(frozen=True, slots=True)
class FileRecord:
    """A photo or a video as it was when it was indexed."""

    # Its real path, as seen from the index's folder. This holds when both are moved.
    path: str
    # The folder that was given, or the deepest mount point or link on the way from there to the
    # file: what goes away with its disk. It is so many levels above the file.
    root_depth: int
    # 0 for the index's own disk. Files that were seen on one other disk share a random number.
    disk_id: int
    stamp: Stamp
    sha256: bytes = b""
    file_id: int = field(default_factory=new_id)


class Entry(NamedTuple):
    """An object in a photo, or a track in a video."""

    label: str
    class_id: int
    score: float
    box: Box
    time: float | None  # Of a track's best view.
    classifications: str  # As JSON.
    thumbnail: bytes | None
    features: Array


def locate(
    homes: Sequence[str], path: str, is_there: Callable[[str], bool] = os.path.lexists
) -> str:
    """The real path of a file that an index has recorded.

    `homes` has the index's own real path, and then its earlier ones, in case it has moved alone.
    """
    places = [os.path.normpath(os.path.join(each, path)) for each in homes]  # noqa: PTH118
    return next(filter(is_there, places), places[0]) if places[1:] else places[0]


def stamp_of(file: Path) -> Stamp:
    status = file.stat()
    return Stamp(status.st_size, status.st_mtime_ns)


def checksum(file: Path, stamp: Stamp) -> bytes:
    """A file's SHA-256. Raises OSError unless it still has this stamp."""
    with file.open("rb") as opened:
        digest = hashlib.file_digest(opened, "sha256").digest()
    if stamp_of(file) != stamp:
        raise OSError("it changed while it was read")
    return digest
