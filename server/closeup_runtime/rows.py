"""The fields of a detector's rows. model_repository/closeup_detector/config.pbtxt explains them."""

import math
from dataclasses import dataclass

BOX = slice(0, 4)  # x1, y1, x2, y2, in the pixels of the network's input.
SCORE = 4
CLASS_ID = 5
POINT_FIELDS = 3  # x, y and a score.
CORNERS = 4  # Of a rotated box.


@dataclass(frozen=True)
class Fields:
    """What one detector's rows hold after the class id, in this order."""

    points: int = 0
    # The box is to be turned about its centre, clockwise, by so many radians.
    has_angle: bool = False
    # An object's mask is where the prototypes, times these weights, add up to more than 0.
    mask_weights: int = 0
    # The prototypes cover the network's input. Each of their pixels is a row after the objects'.
    prototypes_hw: tuple[int, int] = (0, 0)

    @property
    def point_columns(self) -> slice:
        return slice(CLASS_ID + 1, CLASS_ID + 1 + POINT_FIELDS * self.points)

    @property
    def angle_column(self) -> int:
        return int(self.point_columns.stop)

    @property
    def weight_columns(self) -> slice:
        return slice(self.angle_column + self.has_angle, self.width)

    @property
    def width(self) -> int:
        return self.angle_column + self.has_angle + self.mask_weights

    @property
    def prototype_rows(self) -> int:
        return math.prod(self.prototypes_hw)

    @property
    def reported_points(self) -> int:
        """Of each object in a result."""
        return CORNERS if self.has_angle else self.points
