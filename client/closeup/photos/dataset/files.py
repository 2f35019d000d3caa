"""Writes a data set's text files, any of which the user may have edited."""

import os
from collections.abc import Collection, Iterable
from io import FileIO
from pathlib import Path

from closeup import CloseupError
from closeup._outputs import destinations
from closeup._outputs.guard import replacing


def create(path: Path, text: str) -> None:
    """Writes a whole file, unless there is one."""
    if not os.path.lexists(path):
        with replacing(path) as partial:
            partial.write_bytes(destinations.encoded(text))


def append_line(path: Path, line: str) -> None:
    """Starts a line of its own, also after an editor or a full disk has left the last one open."""
    with FileIO(path, "a+") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        start = "" if file.read(1) in (b"", b"\n") else "\n"
        destinations.append(file, destinations.encoded(f"{start}{line}\n"))


def require_classes(path: Path, listed: Collection[str], wanted: Iterable[str]) -> None:
    if lacking := [each for each in wanted if each not in listed]:
        raise CloseupError(
            f"{path} has no class {lacking[0]!r}, which this job may find. "
            "Add it there, leave it out with --classes, or give --dataset a new folder."
        )
