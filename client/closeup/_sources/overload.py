"""Notices when a live source loses so many frames that its counts can't be trusted."""

import math

# What piles up while a stream is opened says nothing about the server.
_SETTLING_SECONDS = 2
_WINDOW_SECONDS = 3
_TOLERATED_SHARE = 0.1
_HEADROOM = 0.8


class OverloadMonitor:
    """Watches one source's share of dropped frames. It is told of each tracked one."""

    def __init__(self) -> None:
        self._window: tuple[float, int] | None = None  # Its start, and the drops before it.
        self._tracked = 0
        self._overloaded_frames, self._overloaded_seconds = 0, 0.0

    def see(self, time: float, dropped: int) -> None:
        if self._window is None:
            self._window = (time, dropped) if time >= _SETTLING_SECONDS else None
            return
        self._tracked += 1
        seconds, lost = time - self._window[0], dropped - self._window[1]
        if seconds >= _WINDOW_SECONDS:
            if lost > _TOLERATED_SHARE * (lost + self._tracked):
                self._overloaded_frames += self._tracked
                self._overloaded_seconds += seconds
            self._window, self._tracked = (time, dropped), 0

    @property
    def warning(self) -> str | None:
        """What to tell the user, if frames have come too fast."""
        if not self._overloaded_seconds:
            return None
        rate = _HEADROOM * self._overloaded_frames / self._overloaded_seconds
        return (
            "Frames came faster than they could be tracked, so the counts can't be trusted. "
            f"--fps {math.floor(rate) or float(f'{rate:.1g}')} would hold. "
            "If objects pass too fast for that, use a faster server or fewer streams."
        )
