"""The sources of one run, each with names of its own for what is written."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from closeup import CloseupError
from closeup._video import names
from closeup_server.files.label_folders import shortened


@dataclass(frozen=True)
class Feed:
    name: str  # Without a password.
    stem: str  # For the files that come from it.
    movie: Path | None
    file: Path | None  # A stream or a camera has none.


def of(sources: list[str], draw: Path | None) -> dict[str, Feed]:
    """A source that is given twice counts once."""
    firsts = {_identity(each): each for each in reversed(sources)}
    sources = sorted(firsts.values(), key=sources.index)
    shown = list(map(names.shown, sources))
    feeds = {}
    stems = _unique(map(_stem, shown))
    for source, name, stem in zip(sources, _unique(shown), stems, strict=True):
        movie = draw.with_stem(f"{draw.stem}-{stem}") if draw and len(sources) > 1 else draw
        is_file = not names.is_url(source) and not names.is_camera(source)
        feeds[source] = Feed(name, stem, movie, Path(source) if is_file else None)
    return feeds


def require_apart(feeds: dict[str, Feed], out: Path | None) -> None:
    sources = set(map(_identity, feeds))
    for path in filter(None, [out, *(each.movie for each in feeds.values())]):
        if _identity(str(path)) in sources:
            raise CloseupError(f"Writing to {path} would overwrite a source.")


def problem_with(source: str) -> str | None:
    """What can be said of a file before a server has been started."""
    if os.path.isdir(source):  # noqa: PTH112
        return f"is a folder; name its videos, as in {Path(source, '*.mp4')}"
    return None if os.path.exists(source) else "does not exist"  # noqa: PTH110


def _identity(source: str) -> object:
    try:
        status = Path(source).stat()
    except (OSError, ValueError):
        return source
    return status.st_dev, status.st_ino


def _stem(name: str) -> str:
    if names.is_url(name):
        return shortened(re.sub(r"\W+", "_", re.sub(r"^.*(//|@)", "", name.split("?")[0])))
    return shortened(Path(name).stem)


def _unique(texts: Iterable[str]) -> Iterator[str]:
    taken = set()
    for text in texts:
        choices = (text if number == 1 else f"{text}-{number}" for number in itertools.count(1))
        chosen = next(each for each in choices if each.casefold() not in taken)
        taken.add(chosen.casefold())
        yield chosen
