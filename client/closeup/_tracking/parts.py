"""Moves the parts that were found in one view of an object to another view."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from closeup._objects import DetectedObject
from closeup._tracking.records import Box


def parts_at(
    box: Box, parts: Mapping[str, list[DetectedObject]], views: Sequence[DetectedObject]
) -> dict[str, list[DetectedObject]]:
    """Each part at its place within `box`. It comes from the first of `views` that shows it."""
    owners = {name: next((x.box for x in views if x.parts.get(name)), box) for name in parts}
    return {name: [_moved(x, owners[name], box) for x in own] for name, own in parts.items()}


def _moved(part: DetectedObject, old: Box, new: Box) -> DetectedObject:
    scale = np.subtract(new[2:], new[:2]) / np.maximum(np.subtract(old[2:], old[:2]), 1e-9)

    def place(point: Sequence[float]) -> tuple[float, float]:
        x, y = (np.subtract(point[:2], old[:2]) * scale + new[:2]).round(1).tolist()
        return x, y

    points = tuple((*place(each), each[2]) for each in part.points)
    return replace(part, box=(*place(part.box[:2]), *place(part.box[2:])), points=points)
