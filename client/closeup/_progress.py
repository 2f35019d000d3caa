"""How a job reports its progress."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Progress:
    """How far one task of a job has come. A job passes these to its `on_progress`."""

    task: str
    """Its name, such as a video's. It is empty if the job has only one task."""
    done: float
    total: float | None
    """None if there is no known end, as for a camera."""
    unit: str
    note: str = ""
    has_ended: bool = False
    """Whether this is the task's last report."""


OnProgress: TypeAlias = Callable[[Progress], object]


def ignore(*_arguments: object) -> None:
    """The default of a callback."""
