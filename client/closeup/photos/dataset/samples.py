"""What a data set holds, whatever its format. All places are pixels of the upright picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Point = Sequence[float]
Polygon = Sequence[Point]
Shape = Literal["boxes", "masks", "rotated boxes", "poses"]


@dataclass(frozen=True)
class Schema:
    """The classes of a data set, and the shape that all of its objects have."""

    classes: list[str]
    shape: Shape
    points: int = 0  # Of a pose.

    @property
    def point_names(self) -> list[str]:
        return [f"point {number}" for number in range(1, self.points + 1)]

    @property
    def kind(self) -> str:
        return f"boxes with {self.points} points" if self.points else self.shape


@dataclass(frozen=True, kw_only=True)
class Annotation:
    """One object."""

    label: str
    score: float
    box: Sequence[float]  # x1, y1, x2, y2.
    area: float
    polygons: Sequence[Polygon] = ()  # Around each piece of a mask, the largest first.
    corners: Polygon = ()  # Of a rotated box, clockwise. They may lie outside the picture.
    points: Sequence[Point | None] = ()  # None where one can't be seen.


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One picture and its objects."""

    name: str  # Of its file in images/.
    width: int
    height: int
    build: str
    annotations: Sequence[Annotation]

    def inside(self, point: Point) -> tuple[float, float]:
        """The nearest point of the picture."""
        return min(max(point[0], 0), self.width), min(max(point[1], 0), self.height)

    def fractions(self, point: Point) -> tuple[float, float]:
        return point[0] / self.width, point[1] / self.height
