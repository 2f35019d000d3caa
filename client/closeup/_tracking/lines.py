"""When the centre of a track's box crosses a line."""

import math
from typing import NamedTuple

from closeup._errors import InvalidRequestError
from closeup._tracking.records import Box, Crossing

# The centre has crossed once it is this share of the box beyond the line. Jitter is less.
_CLEAR = 0.25
# As a share of the frame.
_EDGE = 0.01


class Line(NamedTuple):
    """A line between two points, in pixels from the frame's top left corner."""

    x1: float
    y1: float
    x2: float
    y2: float

    @classmethod
    def of(cls, values: object) -> "Line":
        """Makes a line of four numbers, or raises ValueError."""
        try:
            line = cls(*map(float, values))  # type: ignore[call-overload]
        except (TypeError, ValueError):
            raise ValueError("a line is four numbers, x1, y1, x2, y2") from None
        if not math.sqrt(2) < line.length < math.inf:
            raise ValueError("a line joins two points that lie apart, in pixels")
        return line

    @property
    def length(self) -> float:
        return math.hypot(self.x2 - self.x1, self.y2 - self.y1)

    def require_within(self, width: int, height: int, source: str) -> None:
        """Refuses a line outside the frame, whose count of 0 would look like an answer."""
        spans = ((self.x1, self.x2, width), (self.y1, self.y2, height))
        if any(max(a, b) <= 0 or min(a, b) >= size for a, b, size in spans):
            raise InvalidRequestError(
                f"parameter_invalid: the line {self.x1:g},{self.y1:g},{self.x2:g},{self.y2:g} "
                f"lies outside the frames of {source}, which are {width}x{height}"
            )

    def place_of(self, box: Box) -> tuple[float, float, float]:
        """Pixels from the first point to the centre, along and to the right; the box's depth."""
        dx, dy = (self.x2 - self.x1) / self.length, (self.y2 - self.y1) / self.length
        x, y = (box[0] + box[2]) / 2 - self.x1, (box[1] + box[3]) / 2 - self.y1
        depth = abs(dy) * (box[2] - box[0]) + abs(dx) * (box[3] - box[1])
        return x * dx + y * dy, y * dx - x * dy, depth


def _is_on_the_edge(point: tuple[float, float], size_wh: tuple[int, int]) -> bool:
    return any(not _EDGE < x / size < 1 - _EDGE for x, size in zip(point, size_wh, strict=True))


class LineMonitor:
    """Notices when one track crosses one line."""

    def __init__(self, index: int, line: Line, size_wh: tuple[int, int] | None = None) -> None:
        self._index, self._line = index, line
        # An end on the frame's edge goes on beyond it, where a cut object's centre may lie.
        ends = (line.x1, line.y1), (line.x2, line.y2)
        first, second = (bool(size_wh and _is_on_the_edge(each, size_wh)) for each in ends)
        self._span = -math.inf if first else 0, math.inf if second else line.length
        self._last: tuple[float, float, float] | None = None
        self._is_right = self._was_clear = False
        self._pending: Crossing | None = None

    def see(self, time: float, box: Box) -> Crossing | None:
        along, across, depth = self._line.place_of(box)
        last, self._last = self._last, (time, along, across)
        if last is None:
            self._is_right = across > 0
        elif (across > 0) == self._is_right:
            self._pending = None
        elif (across > 0) != (last[2] > 0):
            share = last[2] / (last[2] - across)
            if self._span[0] <= last[1] + share * (along - last[1]) <= self._span[1]:
                when = round(last[0] + share * (time - last[0]), 3)
                self._pending = Crossing(
                    line=self._index, time=when, direction="in" if across > 0 else "out"
                )
        if abs(across) < _CLEAR * depth:
            return None
        self._is_right, self._was_clear = across > 0, True
        crossing, self._pending = self._pending, None
        return crossing

    def end(self, came_from_outside: bool = False) -> Crossing | None:
        """The crossing of a track that ends just past the line, unless it never left the line."""
        return self._pending if self._was_clear or came_from_outside else None
