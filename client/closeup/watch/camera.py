"""Watches one camera in a thread of its own, and tries it again when it fails."""

import itertools
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing

from closeup import Client, CloseupError, Track, TrackedFrame
from closeup._outputs.destinations import DestinationError
from closeup._sources import sources
from closeup._sources.frames import Frame, Outage
from closeup._tracking import pipeline
from closeup._tracking.records import frame_of
from closeup._tracking.server_calls import ServerCalls
from closeup._tracking.tracker import SourceTracker, TrackerSettings
from closeup._transport.retries import back_off
from closeup.watch import checks
from closeup.watch.event_finder import EventFinder
from closeup.watch.events import Event
from closeup.watch.site import Site
from closeup.watch.variables import Secrets

# Takes events, with the frame or the ended track that they come from.
Publish = Callable[[Sequence[Event], TrackedFrame | Track | None], None]

# Where an alert depends on an answer, a view's vote fades, so that a helmet can be taken off.
_HALF_LIFE_SECONDS = 3

log = logging.getLogger(__name__)


class _SiteError(CloseupError):
    """A camera's lines or zones don't fit its frames."""


class CameraWatcher:
    """One camera's tracker and its state, which the page and the metrics read."""

    def __init__(
        self, name: str, site: Site, secrets: Secrets, publish: Publish, was_down: bool
    ) -> None:
        self.name, self.camera, self._secrets = name, site.cameras[name], secrets
        self._alerts, self._publish = site.alerts_of(name), publish
        self._finder = EventFinder(name, self.camera, self._alerts)
        self._opened: sources.OpenSource | None = None
        self._tracker: SourceTracker | None = None
        self._is_reported_down = was_down
        self.failure: str | None = None
        self.latest: TrackedFrame | None = None
        self.frames, self.delay = 0, 0.0
        self.counts: Counter[tuple[str, str | None, str | None]] = Counter()
        """By the kind of event, its line or zone, and its direction."""

    @property
    def is_up(self) -> bool:
        return self.latest is not None and self.failure is None

    @property
    def is_a_recording(self) -> bool:
        return bool(self.camera.file or (self._opened and not self._opened.is_live))

    @property
    def dropped(self) -> int:
        return self.latest.dropped if self.latest else 0

    def run(self, client: Client, stop: threading.Event) -> None:
        """Watches until `stop` is set, or a recording ends. It raises if events can't be stored."""
        for attempt in itertools.count():
            try:
                self._watch(client, stop)
                break
            except DestinationError:
                raise
            except Exception as error:
                if not isinstance(error, CloseupError) and self.failure is None:
                    log.exception("The camera %r has met a fault of Closeup's own.", self.name)
                if not stop.is_set():
                    self._report_down(str(error), isinstance(error, _SiteError))
            # A recording would give its events a second time.
            if self.is_a_recording or stop.wait(back_off(attempt)):
                break

    def _watch(self, client: Client, stop: threading.Event) -> None:
        camera, parameters = self.camera, client._core.photo_parameters(**self.camera.parameters)
        # After a fault of the server, the same stream goes on, with the same times and numbers.
        opened = self._opened = self._opened or sources.opened(
            camera.source,
            camera.fps,
            False,
            stop.is_set,
            camera.ca_file,
            None if camera.file else self.name,
        )
        calls = ServerCalls(client._core, client._loop.submit, None, parameters)
        settings = TrackerSettings(
            self.name,
            list(camera.lines.values()),
            list(camera.zones.values()),
            answer_delay=None if opened.is_live else pipeline.ANSWER_DELAY,
            half_life=_HALF_LIFE_SECONDS
            if any(x.answers for x in self._alerts.values())
            else math.inf,
        )
        tracker = self._tracker = self._tracker or SourceTracker(calls, settings)
        frames = map(self._checked, opened.frames)
        with closing(pipeline.follow(frames, calls, tracker, pipeline.LIVE_IN_FLIGHT)) as tracked:
            for item in tracked:
                if isinstance(item, Outage):
                    self._report_down("the stream has ended, or sends no picture")
                elif isinstance(item, Track):
                    self._emit(self._finder.of_track(item), item)
                else:
                    self._see(item, opened.is_live)

    def _checked(self, frame: Frame | Outage) -> Frame | Outage:
        if self.latest is None and isinstance(frame, Frame):
            for problem in checks.outside(self.name, self.camera, *frame.size_wh):
                raise _SiteError(problem)
        return frame

    def _see(self, frame: TrackedFrame, is_live: bool) -> None:
        clock = frame_of(frame).clock
        events = self._finder.of_frame(frame, clock, is_live)
        if self._is_reported_down:
            self._emit([self._finder.of_camera("camera_up", clock)], None)
        self._emit(events, frame)
        self.latest, self.failure, self._is_reported_down = frame, None, False
        self.frames, self.delay = self.frames + 1, max(time.time() - clock, 0)

    def _report_down(self, reason: str, is_a_mistake: bool = False) -> None:
        """Reports an outage once, however often the camera is tried."""
        earlier, self.failure = self.failure, self._secrets.hide(reason)
        # A mistake in the site's file is news even then, since it won't pass by itself.
        if earlier is None or (is_a_mistake and earlier != self.failure):
            self._is_reported_down = True
            self._emit([self._finder.of_camera("camera_down", time.time(), self.failure)], None)

    def _emit(self, events: Sequence[Event], seen_in: TrackedFrame | Track | None) -> None:
        if events:
            self.counts.update((x.event, x.line or x.zone, x.direction) for x in events)
            self._publish(events, seen_in)
