"""What sets one kind of detector apart: how it is fed, and how its output is read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from closeup_server.graphs.graph import Graph, Network, Normalisation
from closeup_server.graphs.nms import Candidates


@dataclass(frozen=True)
class Letterbox:
    """How a photo is brought to the detector's size."""

    fit: Literal["top_left", "centred", "stretch"]
    antialias: bool = False
    fill: int = 114


@dataclass(frozen=True)
class Family:
    name: str
    letterbox: Letterbox
    normalisation: Normalisation
    # The output's dims for one image, in words, for error messages.
    layout: str
    # None when the network's output doesn't have that layout.
    count_classes: Callable[[Network], int | None]
    decode: Callable[[Graph, str, Network], Candidates]
    # If `decode` can follow a smaller input: the multiple that its sides must be.
    size_step: int | None = None
