"""Counts every object by class, and keeps the least sure ones' crops, in bounded memory."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass, field

MOST_TILES = 4000


@dataclass(frozen=True)
class Source:
    name: str
    # A relative URL.
    link: str | None = None
    # Where in it, for a video.
    detail: str = ""


@dataclass(frozen=True)
class Tile:
    score: float
    # What else is known of the object.
    caption: str
    source: Source
    jpeg: bytes | None


@dataclass(frozen=True)
class Shelf:
    """Where an object belongs. One object is on a shelf of each section that knows it."""

    section: str
    label: str
    # The label is our own words, such as "not found", and its objects have no score.
    is_remark: bool = False


@dataclass
class Group:
    count: int = 0
    # Least sure first.
    tiles: list[Tile] = field(default_factory=list)


class Gallery:
    """When it is full, the largest groups give up their surest tiles."""

    def __init__(self, most_tiles: int = MOST_TILES) -> None:
        self.groups: dict[Shelf, Group] = {}
        self._free = self._most_in_a_group = most_tiles

    def add(self, shelf: Shelf, score: float, tile: Callable[[], Tile]) -> None:
        """`tile` is called only if it would be kept, so a long run decodes few of its photos."""
        group = self.groups.setdefault(shelf, Group())
        group.count += 1
        while not self._free and len(group.tiles) < self._most_in_a_group > 1:
            self._shrink()
        if len(group.tiles) < self._most_in_a_group and self._free:
            self._free -= 1
        elif group.tiles and score < group.tiles[-1].score:
            group.tiles.pop()
        else:
            return
        bisect.insort(group.tiles, tile(), key=lambda each: each.score)

    def _shrink(self) -> None:
        largest = max(len(each.tiles) for each in self.groups.values())
        self._most_in_a_group = max(largest - 1, 1)
        for group in self.groups.values():
            if len(group.tiles) > self._most_in_a_group:
                group.tiles.pop()
                self._free += 1
