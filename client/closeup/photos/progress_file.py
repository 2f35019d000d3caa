"""The progress file, from which a run is resumed, and what it proves about the results.

It is JSON Lines: the run's settings, then each finished photo, then how the run stopped.
"""

import io
import json
import re
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from closeup import CloseupError

# From 3 on, `build` is computed in another way.
FORMAT = 3
START_AGAIN = "Write to another file, or leave out --resume to start again."


class Stamp(NamedTuple):
    """What tells a photo from a later one of its name."""

    size: int | None
    time: int  # In nanoseconds.

    def to_the_second(self) -> "Stamp":
        """The stamp with whole seconds, as tar and scp leave it."""
        return Stamp(self.size, self.time - self.time % 10**9)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One finished photo."""

    file: str  # Absolute.
    # Format 1 kept neither. Its photos have no size, and the time of the record's last line.
    size: int | None
    time: int
    end: int = 0  # The results' length with this photo's text.
    checks: str | None = None  # Of that text. Format 1 had none.
    stem: str | None = None  # Of its pictures' names.
    origin: str | None = None  # With which their marks start. Formats 1 and 2 had none.
    crops: Sequence[str] = ()  # Below --crops.
    copy: str | None = None  # Below --sort.
    undrawn: bool = False

    def is_of(self, stamp: Stamp | None) -> bool:
        """Whether a photo is still the one that got this result."""
        if stamp and self.size is None:
            return stamp.time <= self.time
        own = Stamp(self.size, self.time)
        return stamp in (None, own, own.to_the_second())


@dataclass(frozen=True)
class ProgressFile:
    settings: dict[str, Any]
    entries: list[Entry]
    # Both are None if the run was killed, and in format 1.
    end: int | None = None
    is_finished: bool | None = None


def path_for(results: Path) -> Path:
    return results.with_name(f"{results.name}.progress")


def read(path: Path) -> ProgressFile | None:
    """Reads a progress file as far as it is whole. Returns None if there is none."""
    settings: dict[str, Any] = {}
    entries: list[Entry] = []
    with (
        suppress(FileNotFoundError, ValueError, TypeError, KeyError),
        path.open(encoding="utf-8-sig") as file,
    ):
        unknown = {"size": None, "time": path.stat().st_mtime_ns}
        lines = map(json.loads, filter(str.strip, file))
        settings = {**next(lines, {})}
        for line in lines:
            if "finished" in line:
                kept = [each for each in entries if each.end <= line["end"]]
                return ProgressFile(settings, kept, line["end"], line["finished"])
            entries.append(Entry(**{**unknown, **line, "end": int(line["end"])}))
    return ProgressFile(settings, entries) if settings else None


def opening(settings: dict[str, Any], entries: Iterable[Entry]) -> bytes:
    return b"".join([_line({"format": FORMAT, **settings}), *map(line_for, entries)])


def line_for(entry: Entry) -> bytes:
    return _line(
        {name: x for name, x in vars(entry).items() if x or name in ("time", "end")}
        | {"size": entry.size, "checks": entry.checks}
    )


def closing(end: int, is_finished: bool) -> bytes:
    return _line({"finished": is_finished, "end": end})


def checks(text: bytes) -> str:
    """A checksum for each line, so that text which was cut short can be told from edited text."""
    return "".join(f"{zlib.crc32(line):08x}" for line in io.BytesIO(text))


def intact(record: ProgressFile, results: BinaryIO, head: bytes, tail: bytes) -> list[Entry]:
    """The entries whose text is all there. Raises unless the results are as they were written.

    After a power cut, either file can be ahead of the other.
    """
    kept: list[Entry] = []
    if (start := results.read(len(head))) != head:
        _require(head.startswith(start), "its first line")
        return kept
    for entry in record.entries:
        where = f"the result for {entry.file}"
        _require((length := entry.end - results.tell()) >= 0, where)
        text = results.read(length)
        if len(text) < length:
            lines = text[: text.rfind(b"\n") + 1]
            _require(entry.checks is None or entry.checks.startswith(checks(lines)), where)
            return kept
        found = checks(text)
        _require(_fits(entry, text) if entry.checks is None else entry.checks == found, where)
        kept.append(replace(entry, checks=found))
    _require(record.end is None or tail.startswith(results.read(len(tail) + 1)), "its end")
    return kept


class ChangedError(CloseupError):
    """The results were edited. Its text names the first place where they differ."""


def _require(holds: bool, where: str) -> None:
    if not holds:
        raise ChangedError(where)


def _fits(entry: Entry, text: bytes) -> bool:
    """Whether a text of format 1 can be this entry's. An edit would move the place of its end."""
    name = Path(entry.file).name
    is_named = not re.fullmatch(r"[\w. -]+", name, re.ASCII) or name.encode() in text
    return not text or (is_named and text.endswith((b"\n", b"}")))


def _line(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields).encode() + b"\n"
