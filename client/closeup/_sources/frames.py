"""What every kind of source gives."""

import math
from dataclasses import dataclass

from closeup._types import Array

USUAL_FPS = 30


@dataclass(frozen=True)
class Frame:
    """One picture of a source, with its time in seconds."""

    time: float
    pixels: Array  # Upright BGR, which nobody else writes to.
    dropped: int = 0


class Outage:
    """Stands among a live source's frames where it was lost. Its tracks end there."""


class FrameSampler:
    """Keeps the first frame of each 1/fps seconds."""

    def __init__(self, fps: float | None) -> None:
        self._fps, self._period = fps, -1

    def keeps(self, time: float) -> bool:
        if self._fps is None:
            return True
        # Many files round their timestamps to milliseconds.
        earlier, self._period = self._period, math.floor((time + 0.001) * self._fps)
        return self._period != earlier
