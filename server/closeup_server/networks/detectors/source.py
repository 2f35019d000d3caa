"""A detector's network, and what is known of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from closeup_server.graphs.graph import Network, Normalisation, Size
from closeup_server.networks.detectors.family import Family, Reading
from closeup_server.networks.detectors.joining import Joining


@dataclass(frozen=True)
class Source:
    """The fields with compare=False follow from the others, and so stay out of a build's digest."""

    weights: Path
    size_hw: Size
    load: Callable[[], Network]
    family: Family
    classes: int | None
    labels: list[str] | None
    min_score: float
    reading: Reading = field(compare=False)
    # None if the file's one output is read, or if a decoder gets them all.
    joining: Joining | None = field(default=None, compare=False)
    # For a decoder: each output's dims for one image, in the order in which they are packed.
    raw_outputs: dict[str, tuple[int, ...]] | None = field(default=None, compare=False)
    takes_bytes: bool = field(default=False, compare=False)
    is_grey: bool = field(default=False, compare=False)
    # If the file's exporter trains in only one way.
    trained_with: Normalisation | None = field(default=None, compare=False)
    # Where the network's output is flat, and prototypes follow: the dims of the family's table.
    table_dims: tuple[int, ...] | None = field(default=None, compare=False)
