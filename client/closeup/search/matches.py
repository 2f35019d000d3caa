"""What a search gives."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, overload

from closeup import Classification, DetectedObject
from closeup._entries import write
from closeup._objects import by_name
from closeup._text import align


@dataclass(frozen=True, kw_only=True)
class Match:
    """An object in a photo, or a track in a video, that is like what was searched for."""

    file: Path
    label: str
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2, in pixels of the upright photo or frame."""
    similarity: float
    """The cosine of the two features, at most 1."""
    time: float | None = None
    """For a track, the second of its best view, which `box` belongs to."""
    classifications: Mapping[str, list[Classification]] = field(default_factory=dict)
    """The answers of the cascade's other classifiers."""
    id: int = field(default=0, repr=False, compare=False)
    """For `Index.like_match`. It holds until the file is moved or edited."""
    thumbnail: bytes | None = field(default=None, repr=False, compare=False)
    """A small JPEG of the object."""

    @property
    def title(self) -> str:
        """Its label, and the best class of each classifier."""
        classes = (ranked[0].label for ranked in self.classifications.values() if ranked)
        return ", ".join(filter(None, (self.label, *classes)))

    def to_dict(self) -> dict[str, Any]:
        """What `closeup search --json` prints."""
        entry = {"file": str(self.file), "label": self.label, "box": list(self.box)}
        time = {} if self.time is None else {"time": self.time}
        answers = by_name(write, self.classifications)
        more = {"classifications": answers} if answers else {}
        return {**entry, "similarity": self.similarity, **time, **more}


@dataclass(frozen=True)
class Matches(Sequence[Match]):
    """The matches of one search, best first. As text, it is the table of `closeup search`."""

    matches: list[Match]
    objects: list[DetectedObject] = field(default_factory=list, repr=False)
    """For a search by picture, the objects that were found in it."""
    used: DetectedObject | None = None
    """The one of those that was searched for. None is the whole picture."""

    def __len__(self) -> int:
        return len(self.matches)

    @overload
    def __getitem__(self, index: int) -> Match: ...
    @overload
    def __getitem__(self, index: slice) -> list[Match]: ...
    def __getitem__(self, index: int | slice) -> Match | list[Match]:
        return self.matches[index]

    def __str__(self) -> str:
        if not self.matches:
            return "Nothing was found."
        rows = [["similarity", "object", "box", "file"]]
        for each in self.matches:
            box = " ".join(f"{value:4.0f}" for value in each.box)
            when = "" if each.time is None else f" at {each.time:.1f} s"
            rows.append([f"{each.similarity:.3f}", each.title or "-", box, f"{each.file}{when}"])
        return "\n".join(align(rows))


def shown_path(real: str) -> Path:
    """A real path, from the working folder if it lies below that."""
    path, here = Path(real), os.path.realpath(os.curdir)
    return path.relative_to(here) if path.is_relative_to(here) else path
