"""One run of a site: a thread for each camera and each receiver, with the outbox between them."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from closeup import Client, Track, TrackedFrame
from closeup.watch.camera import CameraWatcher
from closeup.watch.events import Event
from closeup.watch.outbox import Outbox
from closeup.watch.receivers import Receiver, deliver
from closeup.watch.site import Site
from closeup.watch.snapshots import SnapshotFolder
from closeup.watch.variables import Secrets

# The receiver that stands for whoever iterates over the events.
CALLER = "caller"

_RECENT_EVENTS = 100
_WAKE_SECONDS = 0.1
# Once it is stopped: for the open tracks' last answers, and then for the receivers.
_SECONDS_FOR_CAMERAS, _SECONDS_FOR_RECEIVERS = 5, 3

log = logging.getLogger(__name__)


class RunningSite:
    def __init__(
        self, site: Site, secrets: Secrets, outbox: Outbox, snapshots: SnapshotFolder | None
    ) -> None:
        self.outbox, self._snapshots = outbox, snapshots
        self.cameras = [
            CameraWatcher(name, site, secrets, self._publish, name in outbox.cameras_down)
            for name in site.cameras
        ]
        self.recent: deque[Event] = deque(maxlen=_RECENT_EVENTS)
        self._stop_cameras, self._stop_receivers = threading.Event(), threading.Event()
        self._faults: list[Exception] = []

    def events(
        self, client: Client, receivers: Mapping[str, Receiver], is_stopped: Callable[[], bool]
    ) -> Iterator[Event]:
        """Yields the events until it is stopped, or the cameras have ended and all are sent."""
        cameras = {x: self._start(x.run, client, self._stop_cameras) for x in self.cameras}
        senders = [
            self._start(partial(deliver, self.outbox, *each), self._stop_receivers)
            for each in receivers.items()
        ]
        try:
            try:
                while not (is_stopped() or self._faults) and (
                    any(each.is_alive() for each in cameras.values()) or self.outbox.unsent
                ):
                    yield from self._next_event(_WAKE_SECONDS)
            except KeyboardInterrupt:
                yield from self._last_events(cameras, client)
                raise
            yield from self._last_events(cameras, client)
            for fault in self._faults:
                raise fault
        finally:
            self._end_tracks(cameras, client)
            self._stop_receivers.set()
            _join(senders, 2 * _WAKE_SECONDS + 0.1)

    def _next_event(self, seconds: float) -> Iterator[Event]:
        if waiting := self.outbox.first(CALLER, seconds):
            yield waiting[1]
            self.outbox.remove(CALLER, waiting[0])

    def _last_events(
        self, cameras: Mapping[CameraWatcher, threading.Thread], client: Client
    ) -> Iterator[Event]:
        self._end_tracks(cameras, client)
        deadline = time.monotonic() + _SECONDS_FOR_RECEIVERS
        while not self._faults and (unsent := self.outbox.unsent):
            if CALLER not in unsent and time.monotonic() > deadline:
                for name, count in unsent.items():
                    log.warning(
                        "%d events for the %s stay in the outbox for the next run.", count, name
                    )
                return
            yield from self._next_event(_WAKE_SECONDS)

    def _end_tracks(
        self, cameras: Mapping[CameraWatcher, threading.Thread], client: Client
    ) -> None:
        self._stop_cameras.set()
        # One that is down may be waiting for a connection, and has no tracks.
        threads = [thread for camera, thread in cameras.items() if camera.is_up]
        _join(threads, _SECONDS_FOR_CAMERAS)
        client.close()
        _join(threads, 1)

    def _publish(self, events: Sequence[Event], seen_in: TrackedFrame | Track | None) -> None:
        if self._snapshots and seen_in:
            events = self._snapshots.add_to(events, seen_in)
        self.outbox.add(events)
        self.recent.extend(events)

    def _start(self, work: Callable[..., None], *arguments: object) -> threading.Thread:
        def run() -> None:
            try:
                work(*arguments)
            except Exception as error:
                self._faults.append(error)

        # A daemon, so that a camera or a receiver that hangs can't keep Python from ending.
        thread = threading.Thread(target=run, name="closeup", daemon=True)
        thread.start()
        return thread


def _join(threads: Sequence[threading.Thread], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for each in threads:
        each.join(max(deadline - time.monotonic(), 0))
