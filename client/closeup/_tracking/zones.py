"""When a track is in a zone."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from closeup._errors import InvalidRequestError
from closeup._tracking.records import Box, Visit

# An object has left once it is this share of its box outside. Jitter is less.
_CLEAR = 0.25
# How long it must have been outside if it is clear, since one box may be wrong, and if it isn't.
_CLEAR_SECONDS, _NEAR_SECONDS = 0.25, 3


class Zone:
    """A named polygon, in pixels from the frame's top left corner.

    >>> Zone("yard", [(0, 200), (640, 200), (640, 352)]).contains(found.box)
    """

    def __init__(self, name: str, points: Iterable[Sequence[float]]) -> None:
        from closeup_server import extras

        with extras.needed("video"):
            import shapely
        if not isinstance(name, str) or not name.strip():
            raise ValueError("a zone needs a name")
        try:
            corners = [(float(x), float(y)) for x, y in points]
        except (TypeError, ValueError):
            raise ValueError(f"the zone {name!r} must be a list of points, each x and y") from None
        if len(set(corners)) < 3:
            raise ValueError(f"the zone {name!r} needs three or more different points")
        if not all(0 <= each < math.inf for corner in corners for each in corner):
            raise ValueError(f"the zone {name!r} has a point outside the frame, which starts at 0")
        self.name, self.points, self._polygon = name, corners, shapely.Polygon(corners)
        if self._polygon.convex_hull.area <= 1:
            raise ValueError(f"the zone {name!r} has no area; its points are in pixels")
        if not self._polygon.is_valid:
            raise ValueError(f"the zone {name!r} crosses itself; list its points along its border")

    def __repr__(self) -> str:
        return f"Zone({self.name!r}, {self.points})"

    def contains(self, box: Box) -> bool:
        """Whether the middle of a box's bottom edge, where its object stands, is in the zone."""
        return self.distance(box) == 0

    def distance(self, box: Box) -> float:
        """How many pixels that point lies outside the zone."""
        import shapely

        return self._polygon.distance(shapely.Point((box[0] + box[2]) / 2, box[3]))

    def require_within(self, width: int, height: int, source: str) -> None:
        """Refuses a zone that was drawn on a picture of another size."""
        for x, y in self.points:
            if x > width or y > height:
                raise InvalidRequestError(
                    f"parameter_invalid: the point {x:g},{y:g} of the zone {self.name!r} lies "
                    f"outside the frames of {source}, which are {width}x{height}"
                )


Zones: TypeAlias = Mapping[str, Iterable[Sequence[float]]] | Iterable[Zone]


def zone_list(given: Zones) -> list[Zone]:
    """Zones from their points by name, or as they are. Raises ValueError if two share a name."""
    zones = [Zone(*each) for each in given.items()] if isinstance(given, Mapping) else list(given)
    if not all(isinstance(each, Zone) for each in zones):
        raise TypeError('zones are given by name, as in {"yard": [(0, 0), (90, 0), (0, 90)]}')
    if len(names := [each.name for each in zones]) > len(set(names)):
        raise ValueError(f"two zones are called {max(names, key=names.count)!r}")
    return zones


class ZoneMonitor:
    """Notices when one track enters and leaves each zone."""

    def __init__(self, zones: Sequence[Zone]) -> None:
        self._zones = zones
        self.visits: list[Visit] = []
        self._open: dict[str, int] = {}  # By zone, the index of the visit that lasts.
        self._outside_since: dict[str, float] = {}

    def see(self, time: float, box: Box) -> None:
        margin = _CLEAR * min(box[2] - box[0], box[3] - box[1])
        for zone in self._zones:
            if not (distance := zone.distance(box)):
                self._outside_since.pop(zone.name, None)
                if zone.name not in self._open:
                    self._open[zone.name] = len(self.visits)
                    self.visits.append(Visit(zone=zone.name, start=round(time, 3), end=None))
            elif zone.name in self._open:
                since = self._outside_since.setdefault(zone.name, time)
                if time - since >= (_CLEAR_SECONDS if distance > margin else _NEAR_SECONDS):
                    self._close(zone.name, time)

    def end(self, time: float) -> None:
        """Ends the visits of a track that was last seen at this time."""
        for name in list(self._open):
            self._close(name, time)

    def _close(self, name: str, time: float) -> None:
        index, end = self._open.pop(name), self._outside_since.pop(name, time)
        self.visits[index] = Visit(zone=name, start=self.visits[index].start, end=round(end, 3))
