"""The sources of one job, each with names of its own for what is written."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from closeup._sources import names, playlists
from closeup_server.files.label_folders import shortened


@dataclass(frozen=True)
class Source:
    text: str = field(repr=False)  # As it was given.
    name: str  # Without secrets.
    stem: str  # For the files that come from it.
    file: Path | None  # A stream or a camera has none.

    is_alone: bool = True

    def own(self, video: Path) -> Path:
        """Where its video is written. Among several sources, each adds its stem to the name."""
        return video if self.is_alone else video.with_stem(f"{video.stem}-{self.stem}")

    def problem(self) -> str | None:
        """What can be said against a file before a server has been started."""
        if self.file and os.path.isdir(self.file):  # noqa: PTH112
            return f"is a folder; name its videos, as in {self.file / '*.mp4'}"
        return "does not exist" if self.file and not os.path.exists(self.file) else None  # noqa: PTH110


def named(texts: list[str]) -> list[Source]:
    """Gives each source its names. One that is given twice counts once."""
    firsts = {_identity(each): each for each in reversed(texts)}
    texts = sorted(firsts.values(), key=texts.index)
    shown, sources = list(map(names.shown, texts)), []
    for text, name, stem in zip(texts, _unique(shown), _unique(map(_stem, shown)), strict=True):
        sources.append(Source(text, name, stem, names.file_of(text), len(texts) == 1))
    return sources


def files_read(sources: Iterable[Source]) -> list[Path]:
    """The sources that are files, and the entries of those that are playlists."""
    return [path for each in sources if each.file for path in playlists.files_read(each.file)]


def _identity(source: str) -> object:
    try:
        status = (names.file_of(source) or Path(source)).stat()
    except (OSError, ValueError):
        return source
    return status.st_dev, status.st_ino


def _stem(name: str) -> str:
    if names.is_url(name):
        return shortened(
            re.sub(r"\W+", "_", re.sub(r"^.*(//|@)", "", name.split("?")[0])).strip("_")
        )
    return shortened(Path(name).stem)


def _unique(texts: Iterable[str]) -> Iterator[str]:
    taken = set()
    for text in texts:
        choices = (text if number == 1 else f"{text}-{number}" for number in itertools.count(1))
        chosen = next(each for each in choices if each.casefold() not in taken)
        taken.add(chosen.casefold())
        yield chosen
