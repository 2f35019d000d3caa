"""Reports how far one source has been tracked."""

import time
from dataclasses import replace

from closeup import Progress, Track, TrackedFrame
from closeup._progress import OnProgress


class SourceProgress:
    def __init__(self, on_progress: OnProgress) -> None:
        self._on_progress, self._start = on_progress, time.monotonic()
        self._latest: Progress | None = None
        self._frames = self._tracks = 0

    def add(self, event: TrackedFrame | Track) -> None:
        if isinstance(event, Track):
            self._tracks += 1
            return
        self._frames += 1
        rate = self._frames / max(time.monotonic() - self._start, 1)
        note = f"{rate:.0f} frames/s, {len(event.objects)} in view, {self._tracks} ended"
        note += f", {event.dropped} dropped" * bool(event.dropped)
        done = min(event.time, event.duration or event.time)
        self._latest = Progress(event.source, done, event.duration, "s", note)
        self._on_progress(self._latest)

    def close(self) -> None:
        if self._latest:
            self._on_progress(replace(self._latest, has_ended=True))
