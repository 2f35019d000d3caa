"""Finds the events in one camera's frames and tracks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from closeup import Crossing, Track, TrackedFrame, TrackedObject, Visit
from closeup.watch import alerts
from closeup.watch.events import Event, Kind
from closeup.watch.site import Alert, Camera


@dataclass
class _Reported:
    """What has been said of one track."""

    latest: TrackedObject
    crossings: set[Crossing] = field(default_factory=set)
    entered: int = 0  # Visits.
    open_visits: list[int] = field(default_factory=list)
    alerts: set[str] = field(default_factory=set)


class EventFinder:
    def __init__(self, name: str, camera: Camera, alerts: Mapping[str, Alert]) -> None:
        self._camera, self._alerts = name, alerts
        self._lines, self._zones = list(camera.lines), camera.zones
        self._tracks: dict[int, _Reported] = {}
        self._time, self._clock, self._is_live = 0.0, 0.0, False

    def of_frame(self, frame: TrackedFrame, clock: float, is_live: bool) -> list[Event]:
        """The events that a frame shows. It arrived at the wall clock's time `clock`."""
        self._time, self._clock, self._is_live = frame.time, clock, is_live
        events = []
        for found in frame.objects:
            if found.track not in self._tracks:
                events.append(self._start(found))
            events += self._news(found, frame.time, found.visits)
        return events

    def of_track(self, track: Track) -> list[Event]:
        """The last events of a track that has ended."""
        events = []
        # A fault may have come between its first frame and the report of that.
        if track.track not in self._tracks:
            best = TrackedObject(track=track.track, start=track.start, **vars(track.to_object()))
            events.append(self._start(best))
        latest = self._tracks[track.track].latest
        final = {x: getattr(track, x) for x in ("label", "classifications", "crossings", "visits")}
        found = replace(latest, parts=track.parts, **final)
        # Its last answers may still raise an alert, for the zones that it was last seen in.
        events += self._news(found, track.end, latest.visits)
        del self._tracks[track.track]
        seconds = round(track.end - track.start, 3)
        return [*events, self._event("end", track.end, found, seconds=seconds)]

    def of_camera(self, kind: Kind, clock: float, reason: str | None = None) -> Event:
        return Event(
            event=kind, camera=self._camera, time=round(self._time, 3), at=_at(clock), reason=reason
        )

    def _start(self, found: TrackedObject) -> Event:
        self._tracks[found.track] = _Reported(found)
        return self._event("start", found.start, found)

    def _news(self, found: TrackedObject, time: float, visits: Sequence[Visit]) -> Iterator[Event]:
        said = self._tracks[found.track]
        said.latest, events = found, []
        for each in (x for x in found.crossings if x not in said.crossings):
            line = self._lines[each.line]
            events.append(
                self._event("cross", each.time, found, line=line, direction=each.direction)
            )
            said.crossings.add(each)
        for index, visit in enumerate(found.visits[said.entered :], said.entered):
            events.append(self._event("enter", visit.start, found, zone=visit.zone))
            said.open_visits.append(index)
        said.entered = len(found.visits)
        for name, alert in self._alerts.items():
            # A visit stays open for a while beside its zone, and that time may not count.
            if alert.zone and not self._zones[alert.zone].contains(found.box):
                continue
            since = next((x.start for x in visits if x.zone == alert.zone and x.end is None), None)
            since = since if alert.zone else found.start
            seconds = None if since is None else round(time - since, 3)
            if name not in said.alerts and alerts.is_met(alert, found, seconds):
                about = {"alert": name, "zone": alert.zone, "seconds": seconds}
                events.append(self._event("alert", time, found, **about))
                said.alerts.add(name)
        for index in list(said.open_visits):
            if (visit := found.visits[index]).end is not None:
                about = {"zone": visit.zone, "seconds": visit.seconds}
                events.append(self._event("leave", visit.end, found, **about))
                said.open_visits.remove(index)
        yield from sorted(events, key=lambda each: each.time)

    def _event(self, kind: Kind, time: float, found: TrackedObject, **about: Any) -> Event:
        # A file is read faster than it was recorded, so its times are not those of the clock.
        at = _at(self._clock - (self._time - time) * self._is_live)
        about |= {
            x: getattr(found, x) for x in ("track", "label", "box", "classifications", "parts")
        }
        return Event(event=kind, camera=self._camera, time=round(time, 3), at=at, **about)


def _at(clock: float) -> datetime:
    return datetime.fromtimestamp(round(clock, 3), UTC)
