"""Counts every object by class, and keeps the least sure ones' crops, in bounded memory."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass, field

MOST_TILES = 4000


@dataclass(frozen=True)
class Origin:
    """The photo or the video that an object was found in."""

    name: str
    # A relative URL.
    link: str | None = None
    # Where in it, for a video.
    detail: str = ""


@dataclass(frozen=True)
class Tile:
    """One object's crop on the page."""

    score: float
    # What else is known of the object.
    caption: str
    source: Origin
    jpeg: bytes | None


@dataclass(frozen=True)
class Category:
    """Where an object belongs. One object is in a category of each section that knows it."""

    section: str
    label: str
    # The label is our own words, such as "not found", and its objects have no score.
    is_remark: bool = False


@dataclass
class Group:
    count: int = 0
    # Least sure first.
    tiles: list[Tile] = field(default_factory=list)
    # As a search gives them. None is then folded away.
    is_best_first: bool = False


class Gallery:
    """The tiles of each category. When it is full, the largest groups give up their surest."""

    def __init__(self, most_tiles: int = MOST_TILES) -> None:
        self.groups: dict[Category, Group] = {}
        self._free = self._most_in_a_group = most_tiles

    def add(self, category: Category, score: float, tile: Callable[[], Tile]) -> None:
        """Counts an object. `tile` is called only if it is kept, so few photos are decoded."""
        group = self.groups.setdefault(category, Group())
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
