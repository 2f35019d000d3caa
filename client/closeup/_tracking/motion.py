"""ByteTrack's Kalman filter, in seconds rather than frames, since frames come at any rate."""

import numpy as np

from closeup._boxes import centres
from closeup._types import Array

# ByteTrack's variances at 30 frames a second, in units of the box's size.
_MEASURED = (1 / 20) ** 2
_DRIFT_IN_A_SECOND = 30 * (1 / 20) ** 2
_SPEED_DRIFT_IN_A_SECOND = 30 * (30 / 160) ** 2
_FIRST_SPEED = (10 * 30 / 160) ** 2


class KalmanFilter:
    """Each edge of a box keeps its speed. All four have the same noise, so one covariance does."""

    def __init__(self, box: Array, speed: Array | None = None) -> None:
        self.box, self._speed = box, np.zeros(4) if speed is None else speed
        self._variance, self._covariance, self._speed_variance = 4 * _MEASURED, 0.0, _FIRST_SPEED

    @property
    def doubt(self) -> float:
        """The standard deviation of its place, in units of its size."""
        return float(self._variance**0.5)

    @property
    def velocity(self) -> Array:
        """The speed of the box's centre, in pixels a second."""
        return centres(self._speed)

    def advance(self, seconds: float) -> None:
        self.box = self.box + seconds * self._speed
        self._variance += seconds * (
            2 * self._covariance + seconds * self._speed_variance + _DRIFT_IN_A_SECOND
        )
        self._covariance += seconds * self._speed_variance
        self._speed_variance += seconds * _SPEED_DRIFT_IN_A_SECOND

    def correct(self, box: Array) -> None:
        miss, total = box - self.box, self._variance + _MEASURED
        gain, speed_gain = self._variance / total, self._covariance / total
        self.box, self._speed = self.box + gain * miss, self._speed + speed_gain * miss
        self._speed_variance -= speed_gain * self._covariance
        self._variance *= 1 - gain
        self._covariance *= 1 - gain

    def keep_size(self) -> None:
        """Stops the box's growth. Out of sight, one that was shrinking would turn inside out."""
        self._speed = np.tile(self.velocity, 2)
