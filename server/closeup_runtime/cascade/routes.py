"""Which objects a stage sees, and which part of each."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from closeup_runtime.cascade import alignment, windows
from closeup_runtime.cascade.windows import PixelBox, Window
from closeup_runtime.contract.document import Detection
from closeup_runtime.contract.parameters import NO_CLASS
from closeup_runtime.settings import Fitting, Route, Size


class View(NamedTuple):
    """What a stage is shown of one object."""

    of: Detection
    window: Window
    region: PixelBox


def views(
    name: str, route: Route, fitting: Fitting, objects: Iterable[Detection], photo_hw: Size
) -> Iterator[View]:
    """An object that the route applies to, but that can't be shown, is marked as skipped."""
    for each in objects:
        if not applies(route, each.class_id):
            continue
        if not (region := part_of(route, each.box_xyxy, photo_hw)):
            each.answers.skipped[name] = "too_small"
        elif not route.template:
            yield View(each, windows.onto(region, fitting), region)
        elif not each.points:
            each.answers.skipped[name] = "no_points"
        elif window := alignment.onto(each.points, route.template, fitting.size_hw):
            yield View(each, window, region)
        else:
            each.answers.skipped[name] = "bad_points"


def applies(route: Route, class_id: int) -> bool:
    return route.class_ids is None or class_id == NO_CLASS or class_id in route.class_ids


def part_of(route: Route, box_xyxy: Sequence[float], photo_hw: Size) -> PixelBox | None:
    """Every pixel that the region touches, with its margin. None if that is too small."""
    x1, y1, x2, y2 = box_xyxy
    if x1 >= x2 or y1 >= y2:
        return None
    left, right = _span(x1, x2, route.region[::2], route.margin, photo_hw[1])
    top, bottom = _span(y1, y2, route.region[1::2], route.margin, photo_hw[0])
    is_large_enough = min(right - left, bottom - top) >= route.min_size
    return (left, top, right, bottom) if is_large_enough else None


def _span(low: float, high: float, shares: list[float], margin: float, size: int) -> Size:
    """Never empty. Rounding keeps 0.1 * 30 from touching a fourth pixel."""
    start, stop = low + (high - low) * shares[0], low + (high - low) * shares[1]
    extra = margin * (stop - start)
    first = min(max(math.floor(round(start - extra, 6)), 0), size - 1)
    return first, min(max(math.ceil(round(stop + extra, 6)), first + 1), size)
