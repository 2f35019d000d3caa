"""Which objects a classifier or a part should see, and which pixels of each."""

import math
from fractions import Fraction

from closeup import DetectedObject
from closeup.accuracy.check import tallies
from closeup.accuracy.check.plain_pixels import Box, Edges
from closeup_runtime.settings import Route
from closeup_runtime.tensors import Array


def edges(route: Route, rgb: Array, box: Box) -> Edges:
    spans = []
    for axis, size in enumerate(rgb.shape[1::-1]):
        # Exact, since a box comes in tenths of a pixel and the settings in decimals.
        start, stop, first, last, margin = (
            Fraction(f"{each:.6f}")
            for each in (*box[axis::2], *route.region[axis::2], route.margin)
        )
        first, last = first - margin * (last - first), last + margin * (last - first)
        low, high = start + first * (stop - start), start + last * (stop - start)
        spans.append((max(math.floor(low), 0), min(math.ceil(high), size)))
    (left, right), (top, bottom) = spans
    return left, top, right, bottom


def compare(
    tally: tallies.RouteTally,
    name: str,
    route: Route,
    rgb: Array,
    objects: list[DetectedObject],
    needs_masks: bool = False,
) -> list[tuple[DetectedObject, Edges]]:
    """Tallies each object's routing, and gives those that the server and the plain loop run."""
    if route.part:
        objects = [each for owner in objects for each in owner.parts.get(route.part, [])]
    ran = []
    for each in objects:
        has_run = name in (*each.classifications, *each.features, *each.parts)
        served = "ran" if has_run else each.skipped.get(name, "not routed")
        expected = _expected_routing(route, each, own := edges(route, rgb, each.box))
        if needs_masks and expected == "ran" and not (each.mask and each.mask.area):
            expected = "no_mask"
        # Whether points make a picture is the server's own judgement.
        if (served, expected) != ("bad_points", "ran"):
            tally.add(served, expected)
        if served == expected == "ran":
            ran.append((each, own))
    return ran


def _expected_routing(route: Route, found: DetectedObject, edges: Edges) -> str:
    left, top, right, bottom = edges
    if route.class_ids is not None and found.class_id not in (-1, *route.class_ids):
        return "not routed"
    if min(right - left, bottom - top) < route.min_size:
        return "too_small"
    return "no_points" if route.template and not found.points else "ran"
