"""What sets one kind of detector apart: how it is fed, and how its output is read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from closeup_server.graphs.graph import Graph, Network
from closeup_server.graphs.nms import Candidates


@dataclass(frozen=True)
class Pixels:
    """The settings of dali_pipelines/preprocess.py. Mean and std are for pixels of 0-255."""

    fit: Literal["top_left", "centred", "stretch"]
    antialias: bool = False
    fill: int = 114
    bgr: bool = False
    mean: tuple[float, ...] = (0, 0, 0)
    std: tuple[float, ...] = (1, 1, 1)


@dataclass(frozen=True)
class Family:
    name: str
    pixels: Pixels
    # The output's dims for one image, in words, for error messages.
    layout: str
    # None when the network's output doesn't have that layout.
    count_classes: Callable[[Network], int | None]
    decode: Callable[[Graph, str, Network], Candidates]
