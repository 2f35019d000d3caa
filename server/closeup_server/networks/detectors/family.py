"""What sets one kind of detector apart: how it is fed, and how its output is read."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Graph, Network, Normalisation, Size
from closeup_server.graphs.nms import Candidates, Detections

# Boxes as x1, y1, x2, y2, their scores and their class ids.
Boxes = tuple[Array, Array, Array]

# The usual heads, and those with one level fewer, one more, or both ends added.
_STRIDES = ((8, 16, 32), (16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (4, 8, 16, 32, 64))


@dataclass(frozen=True)
class Letterbox:
    """How a photo is brought to the detector's size."""

    fit: Literal["top_left", "centred", "stretch"]
    antialias: bool = False
    fill: int = 114


@dataclass(frozen=True)
class Family:
    # The models that are exported in this layout. The first names the family.
    names: tuple[str, ...]
    letterbox: Letterbox
    normalisation: Normalisation
    # The output's dims for one image, in words, for error messages.
    layout: str
    fits: Callable[[Network], bool]
    # None where the output doesn't show it.
    count_classes: Callable[[Network], int | None]
    decode: Callable[[Graph, str, Network], Candidates | Detections]
    # The same for one image in NumPy, written apart from `decode`: `closeup check` compares them.
    decode_plainly: Callable[[Array, Size], Boxes]
    needs_nms: bool = True
    # False if networks that are fed in another way have the same layout.
    is_distinctive: bool = True
    # If `decode` can follow a smaller input: the multiple that its sides must be.
    size_step: int | None = None

    @property
    def name(self) -> str:
        return self.names[0]


def cell_counts(size_hw: Size) -> list[int]:
    """How many grid cells a YOLO may have at this input size."""
    height, width = size_hw
    return [sum(math.ceil(height / x) * math.ceil(width / x) for x in each) for each in _STRIDES]


def are_scores(values: Array) -> bool:
    """Keypoints and mask weights stand where class scores would, but not within 0-1."""
    return not ((values < -0.02) | (values > 1.02)).any()


def are_pixels(boxes: Array) -> bool:
    """RT-DETR, and whatever went through TensorFlow, give fractions of the image instead."""
    return not 0 < abs(boxes).max() < 2


def corners(cxcywh: Array) -> Array:
    xyxy: Array = cxcywh[:, [0, 1, 0, 1]] + cxcywh[:, [2, 3, 2, 3]] * [-0.5, -0.5, 0.5, 0.5]
    return xyxy
