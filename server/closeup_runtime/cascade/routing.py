"""Which objects a classifier sees, and which part of each."""

from dataclasses import dataclass

from closeup_runtime.cascade import boxes
from closeup_runtime.tensors import Array

# Of a box that the caller gave without a class. Every classifier sees it.
NO_CLASS = -1


@dataclass(frozen=True)
class Route:
    class_ids: list[int] | None  # None is every class.
    region: list[float]  # x1, y1, x2, y2, as fractions of the box.
    margin: float
    min_size: int

    def applies_to(self, class_id: int) -> bool:
        return self.class_ids is None or class_id in (NO_CLASS, *self.class_ids)

    def crop(self, image: Array, box_xyxy: list[float]) -> Array | None:
        """A view, or None if it is too small."""
        x1, y1, x2, y2 = box_xyxy
        if x1 >= x2 or y1 >= y2:
            return None
        view = boxes.cut(image, boxes.part(box_xyxy, self.region), self.margin)
        return view if min(view.shape[:2]) >= self.min_size else None
