"""Decides which frames have changed enough to be worth a call to the detector."""

import math

import numpy as np

from closeup._sources.frames import Frame
from closeup._types import Array

# Frames are compared in squares of this many of the detector's pixels. It finds nothing smaller.
_SQUARE = 4
# Changes in a square's colour, in levels. Noise and compression stay below the faintest.
_FAINT, _CLEAR, _STARK = 8, 20, 100
# A large object in motion clearly changes this share of the squares, and a fast one some starkly.
_LARGE_SHARE = 0.005
# The seconds between two calls, after a clear change, a faint one, and none. They are a little
# short, since frame rates are seldom exact.
_CLEAR_WAIT, _FAINT_WAIT, _LONGEST_WAIT = 0.095, 0.195, 4.995


class ChangeDetector:
    """Compares each frame with the last that it passed, so that a slow change adds up."""

    def __init__(self) -> None:
        self._squares: Array | None = None
        self._time = -math.inf

    def passes(self, frame: Frame, detector_wh: tuple[int, int]) -> bool:
        width, height = (max(side // _SQUARE, 1) for side in detector_wh)
        squares = frame.at_size((width, height)).astype(np.int16)
        if frame.time - self._time < self._wait(squares):
            return False
        self._squares, self._time = squares, frame.time
        return True

    def _wait(self, squares: Array) -> float:
        if self._squares is None or self._squares.shape != squares.shape:
            return 0
        changes = np.abs(squares - self._squares)
        if (most := changes.max()) < _CLEAR:
            return _FAINT_WAIT if most >= _FAINT else _LONGEST_WAIT
        is_large = (changes.max(axis=2) >= _CLEAR).mean() >= _LARGE_SHARE
        return 0 if is_large or most >= _STARK else _CLEAR_WAIT
