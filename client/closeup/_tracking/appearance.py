"""What an object looks like, as cheaply as will tell it from the next one in its place."""

import numpy as np

from closeup._tracking.records import Box
from closeup._types import Array

_SAMPLES = (np.arange(24) + 0.5) / 24
_BINS = 5
# For each bin of one channel, its share of each of the 256 levels.
_SHARES = np.array(
    [np.interp(range(256), np.linspace(0, 255, _BINS), x) for x in np.eye(_BINS)], np.float32
)


def colours(pixels: Array, box: Box) -> Array:
    """A histogram of the box's colours. A colour is shared among the bins around it."""
    x1, y1, x2, y2 = box
    rows = (y1 + _SAMPLES * (y2 - y1)).astype(int).clip(0, pixels.shape[0] - 1)
    columns = (x1 + _SAMPLES * (x2 - x1)).astype(int).clip(0, pixels.shape[1] - 1)
    blue, green, red = _SHARES.take(
        pixels[rows[:, np.newaxis], columns].reshape(-1, 3).T, axis=1
    ).swapaxes(0, 1)
    pairs = (blue[:, np.newaxis] * green).reshape(_BINS**2, -1)
    histogram: Array = (pairs @ red.T).ravel() / len(_SAMPLES) ** 2
    return histogram


def distance(a: Array, b: Array) -> float:
    """Hellinger's distance, from 0 for the same colours to 1 for none in common."""
    return float(np.sqrt(max(1 - np.sqrt(a * b).sum(), 0)))
