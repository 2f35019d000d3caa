"""The numbers after the class on a YOLO line: a box, a polygon, or a box and its keypoints."""

import statistics
from collections.abc import Callable

Numbers = tuple[float, ...]

# Labelling tools let a box stray a little over the edge.
_LOWEST, _HIGHEST = -0.1, 1.1


def xywh(numbers: Numbers, pose_length: int | None) -> Numbers | None:
    """A line's upright box, or None. `pose_length` counts the numbers of this dataset's poses."""
    if len(numbers) in (4, pose_length):
        x, y, width, height = numbers[:4]
        is_box = _are_fractions(numbers[:4]) and min(width, height) >= 0
        return (x - width / 2, y - height / 2, width, height) if is_box else None
    if pose_length is None and _is_polygon(numbers):
        xs, ys = numbers[::2], numbers[1::2]
        return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
    return None


def pose_length(lines: list[Numbers], has_yaml: bool) -> int | None:
    """Infers how many numbers a pose has. None if there are no poses; ValueError if in doubt."""
    lengths = [len(each) for each in lines if len(each) > 4]
    length = statistics.mode(lengths) if lengths else 0
    longer = [each for each in lines if len(each) == length]
    if length % 3 == 1 and all(set(each[6::3]) <= {0, 1, 2} for each in longer):
        is_doubtless = not all(map(_is_polygon, longer))
        if is_doubtless or _mostly(lambda each: _surrounds(each, step=3), longer):
            return length
    # Keypoints without their visibility are as many on every line, which few polygons are.
    if length < 6 or length % 2 or len(set(lengths)) > 1:
        return None
    if not _mostly(lambda each: _surrounds(each, step=2), longer):
        return None
    if not _mostly(_has_a_near_second_point, longer):
        return length
    if has_yaml:
        return None
    raise ValueError(f"its lines of {length + 1} numbers could be polygons or poses")


def _mostly(holds: Callable[[Numbers], bool], lines: list[Numbers]) -> bool:
    return statistics.mean(map(holds, lines)) > 0.7


def _are_fractions(numbers: Numbers) -> bool:
    return all(_LOWEST <= each <= _HIGHEST for each in numbers)


def _is_polygon(numbers: Numbers) -> bool:
    return len(numbers) >= 6 and len(numbers) % 2 == 0 and _are_fractions(numbers)


def _keypoints(numbers: Numbers, step: int) -> list[Numbers]:
    """A pose's visible keypoints. The others are written as 0, 0."""
    return [each for each in zip(numbers[4::step], numbers[5::step], strict=True) if any(each)]


def _surrounds(numbers: Numbers, step: int) -> bool:
    """Whether, as a pose, the box holds its keypoints and they spread over a good part of it."""
    x, y, width, height = numbers[:4]
    points = _keypoints(numbers, step)
    if not all(abs(a - x) <= 0.6 * width and abs(b - y) <= 0.6 * height for a, b in points):
        return False
    if len(points) < 2:
        return True
    xs, ys = zip(*points, strict=True)
    return bool(max(xs) - min(xs) >= 0.2 * width or max(ys) - min(ys) >= 0.2 * height)


def _has_a_near_second_point(numbers: Numbers) -> bool:
    """Whether the second pair lies near the others. In a pose it is a size, and may be anything."""
    xs, ys = zip(numbers[:2], *_keypoints(numbers, step=2), strict=True)
    reach = max(max(xs) - min(xs), max(ys) - min(ys))
    return all(
        min(others) - reach <= second <= max(others) + reach
        for second, others in ((numbers[2], xs), (numbers[3], ys))
    )
