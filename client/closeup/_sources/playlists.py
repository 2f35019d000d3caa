"""The files that a local HLS playlist or an ffconcat list names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_HLS_ENTRY = re.compile(r'^[^#\s][^\r\n]*|(?<=URI=")[^"]+', re.MULTILINE)
# FFmpeg's quoting: pieces in single quotes, escaped characters and plain ones.
_CONCAT_ENTRY = re.compile(r"^\s*file\s+((?:'[^']*'|\\.|[^\s'\\])+)", re.MULTILINE)
_QUOTED = re.compile(r"'([^']*)'|\\(.)")


def files_read(file: Path) -> list[Path]:
    """The file itself and, if it is a list, every file that it leads to."""
    found, seen = [file], {os.path.realpath(file)}
    for each in found:
        for entry in _entries(each):
            path = each.parent / entry.removeprefix("file:")
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                found.append(path)
    return found


def _entries(file: Path) -> Iterator[str]:
    try:
        # A pipe can be read only once.
        if not file.is_file():
            return
        with file.open("rb") as opened:
            if not (start := opened.read(8)).startswith((b"#EXTM3U", b"ffconcat")):
                return
            text = os.fsdecode(start + opened.read()).replace("\0", "\n")
    except OSError:
        return
    if text.startswith("#"):
        yield from map(str.strip, _HLS_ENTRY.findall(text))
    else:
        yield from (_QUOTED.sub(r"\1\2", each) for each in _CONCAT_ENTRY.findall(text))
