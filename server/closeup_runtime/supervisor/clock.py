"""Time as a process has lived it."""

import time

# Its owner advances a clock at least this often, unless the process is paused.
_LONGEST_STEP_SECONDS = 1.2


class Clock:
    """Leaves out pauses, as by SIGSTOP or `docker pause`, so that none looks like a hang.

    One thread advances it, and any may read it.
    """

    def __init__(self) -> None:
        self._last = 0.0, time.monotonic()

    @property
    def now(self) -> float:
        return self._read()[0]

    def advance(self) -> None:
        self._last = self._read()

    def _read(self) -> tuple[float, float]:
        """By this clock, and by the system's."""
        lived, then = self._last
        now = time.monotonic()
        return lived + min(now - then, _LONGEST_STEP_SECONDS), now
