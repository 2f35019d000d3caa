"""Reads a live source in a thread, drops what can't be tracked in time, and reconnects."""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

from closeup._errors import CloseupError
from closeup._sources.decoding import Video
from closeup._sources.frames import Frame, FrameSampler, Outage
from closeup._sources.overload import OverloadMonitor
from closeup._text import printable
from closeup._transport.retries import back_off

# Networks deliver frames in bursts, so a frame may wait for a moment.
_FRESH_SECONDS = 0.25
_MOST_WAITING = 16
# A segment comes all at once. It is played a little fast, so that a delay is made up.
_SEGMENT_SPEED = 1.25
_POLL_SECONDS = 0.1

log = logging.getLogger(__name__)


class _Arrival(NamedTuple):
    clock: float  # A steady one, unlike the frame's.
    frame: Frame


class LiveReader:
    def __init__(
        self,
        name: str,
        video: Video,
        reopen: Callable[[tuple[int, int] | None], Video],
        fps: float | None,
        is_stopped: Callable[[], bool],
    ) -> None:
        self._name, self._reopen = printable(name), reopen
        self._sampler, self._is_stopped = FrameSampler(fps), is_stopped
        self._changed = threading.Condition()
        self._waiting: deque[_Arrival] = deque(maxlen=_MOST_WAITING)
        self._is_lost = False
        self._fault: Exception | None = None
        self._dropped = 0
        self._began: float | None = None
        self._latest = 0.0
        threading.Thread(target=self._read, args=[video], name="closeup", daemon=True).start()

    def __iter__(self) -> Iterator[Frame | Outage]:
        overload, has_warned = OverloadMonitor(), False
        while not self._is_stopped():
            if self._fault:
                raise self._fault
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._is_lost, _POLL_SECONDS)
                was_lost, self._is_lost = self._is_lost, False
                arrival, dropped = self._oldest_fresh(), self._dropped
            if was_lost:
                yield Outage()
            if arrival:
                overload.see(arrival.frame.time, dropped)
                if overload.warning and not has_warned:
                    log.warning("%s: %s", self._name, overload.warning)
                    has_warned = True
                yield replace(arrival.frame, dropped=dropped)

    def _oldest_fresh(self) -> _Arrival | None:
        stale = time.monotonic() - _FRESH_SECONDS
        while len(self._waiting) > 1 and self._waiting[0].clock < stale:
            self._waiting.popleft()
            self._dropped += 1
        return self._waiting.popleft() if self._waiting else None

    def _read(self, video: Video | None) -> None:
        try:
            while video:
                with closing(video), suppress(CloseupError, OSError):
                    self._pass_on(video)
                video = None if self._is_stopped() else self._reconnected(video.size_wh)
        except Exception as error:
            self._fault = error

    def _pass_on(self, video: Video) -> None:
        offset, due = None, 0.0
        for seconds, frame in video.frames():
            now = time.monotonic()
            if self._is_stopped():
                return
            if offset is None:
                # The stream's own clock may have started again, so ours measures the outage.
                self._began = self._began or now
                offset = max(now - self._began, self._latest and self._latest + 0.001)
                self._latest = offset
            if video.comes_in_segments:
                due = max(now, due + min(offset + seconds - self._latest, 1) / _SEGMENT_SPEED)
                time.sleep(due - now)
            self._latest = offset + seconds
            if self._sampler.keeps(self._latest):
                arrival = _Arrival(time.monotonic(), video.as_frame(self._latest, frame))
                with self._changed:
                    self._dropped += len(self._waiting) == _MOST_WAITING
                    self._waiting.append(arrival)
                    self._changed.notify()

    def _reconnected(self, size_wh: tuple[int, int] | None) -> Video | None:
        log.warning("%s was lost at %.1f s. Reconnecting.", self._name, self._latest)
        time.sleep(_FRESH_SECONDS)
        with self._changed:
            self._dropped += len(self._waiting)
            self._waiting.clear()
            self._is_lost = True
            self._changed.notify()
        causes = set()
        for attempt in itertools.count():
            time.sleep(back_off(attempt))
            if self._is_stopped():
                break
            try:
                video = self._reopen(size_wh)
            except (CloseupError, OSError) as error:
                # A changed password would otherwise look like a long outage.
                if (cause := getattr(error, "strerror", None) or str(error)) not in causes:
                    log.warning("Still trying: %s", printable(cause))
                causes.add(cause)
            else:
                log.info("%s is back.", self._name)
                return video
        return None
