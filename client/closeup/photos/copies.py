"""The list of the copies that --sort has made in a folder.

A copy has its photo's own bytes, and so no mark. Only this list tells it from a file that the user
has put there or moved by hand. It is JSON Lines, to which several jobs may append.
"""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from closeup._outputs import destinations

FILE_NAME = ".closeup-copies.jsonl"
_FORMAT = 1


class CopyList:
    """Each copy that still lies where --sort put it, by the name of its photo."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / FILE_NAME
        self._names: dict[Path, str] = {}
        self._by_name: dict[str, set[Path]] = defaultdict(set)
        with destinations.writing(folder):
            for line in self._file.read_bytes().splitlines() if self._file.exists() else ():
                # A line may be cut short, or of a later format.
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    fields = json.loads(line)
                    label, name = fields["copy"].split("/")
                    if fields["format"] == _FORMAT and label not in ("", ".."):
                        self._set(folder / label / name, fields["name"])
            for path in [each for each in self._names if not os.path.lexists(each)]:
                self.forget(path)

    def of(self, name: str) -> list[Path]:
        return sorted(self._by_name.get(name, ()))

    def add(self, path: Path, name: str) -> None:
        self._append(path, name)

    def forget(self, path: Path) -> None:
        """Takes a path off the list, so that a file which lies there later is the user's."""
        self._append(path, None)

    def _append(self, path: Path, name: str | None) -> None:
        copy = path.relative_to(self._folder).as_posix()
        with self._file.open("a") as file:
            file.write(json.dumps({"format": _FORMAT, "copy": copy, "name": name}) + "\n")
        self._set(path, name)

    def _set(self, path: Path, name: str | None) -> None:
        if earlier := self._names.pop(path, None):
            self._by_name[earlier].discard(path)
        if name:
            self._by_name[name].add(path)
            self._names[path] = name
