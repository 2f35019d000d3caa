"""What every kind of source gives."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from PIL import Image

from closeup._types import Array

USUAL_FPS = 30

Size = tuple[int, int]


@dataclass(frozen=True)
class Frame:
    """One picture of a source. Its pixels are converted only when, and as large as, they're needed.

    They are upright BGR, which nobody else writes to.
    """

    time: float
    size_wh: Size
    convert: Callable[[Size], Array]
    dropped: int = 0
    clock: float = field(default_factory=lambda: time.time())  # When it arrived.
    _converted: dict[Size, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, seconds: float, bgr: Array) -> Self:
        def shrink(size_wh: Size) -> Array:
            return np.asarray(Image.fromarray(bgr).resize(size_wh, Image.Resampling.BOX))

        size_wh = bgr.shape[1], bgr.shape[0]
        return cls(seconds, size_wh, shrink, _converted={size_wh: bgr})

    @property
    def pixels(self) -> Array:
        return self.at_size(self.size_wh)

    def at_size(self, size_wh: Size) -> Array:
        if size_wh not in self._converted:
            self._converted[size_wh] = self.convert(size_wh)
        return self._converted[size_wh]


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
