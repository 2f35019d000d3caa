"""Whether a contender found what the plain loop found."""

from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.peers.plain import Found

# Decoders and resizers round differently, so a score near the threshold may fall either side.
_LEAST_SAME_OBJECTS = 0.9
_SAME_BOX_IOU = 0.7


@dataclass(frozen=True)
class Agreement:
    # Pairs of one class and one place, as a share of the longer list.
    same_objects: float
    # Among those pairs. A box that moves by a pixel can turn a near tie.
    same_top_class: float

    @property
    def holds(self) -> bool:
        return self.same_objects >= _LEAST_SAME_OBJECTS and self.same_top_class >= 0.5


def compare(photos: Iterable[tuple[list[Found], list[Found]]]) -> Agreement:
    """`photos` pairs the expected objects of each photo with those found."""
    objects = paired = same_top_class = 0
    for expected, found in photos:
        objects += max(len(expected), len(found))
        free = list(found)
        for wanted in expected:
            overlaps = [_overlap(wanted, each) for each in free]
            if max(overlaps, default=0) >= _SAME_BOX_IOU:
                paired += 1
                twin = free.pop(overlaps.index(max(overlaps)))
                same_top_class += twin.top_class == wanted.top_class
    return Agreement(paired / max(objects, 1), same_top_class / max(paired, 1))


def _overlap(a: Found, b: Found) -> float:
    if a.class_id != b.class_id:
        return 0
    width, height = (min(a.box[n + 2], b.box[n + 2]) - max(a.box[n], b.box[n]) for n in (0, 1))
    shared = max(width, 0) * max(height, 0)
    areas = sum((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (a.box, b.box))
    return shared / (areas - shared)
