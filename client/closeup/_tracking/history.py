"""What is known of one track: its label, best views, answers and crossings."""

import math
from collections import defaultdict
from typing import Any

from closeup._objects import DetectedObject
from closeup._sources.frames import Frame
from closeup._tracking.parts import parts_at
from closeup._tracking.records import Box, Track, TrackedObject
from closeup._tracking.tracklets import Tracklet
from closeup._tracking.trajectory import Trajectory
from closeup._tracking.views import VOTERS, BestViews, StoredView, quality_of
from closeup._tracking.votes import MinScore, vote
from closeup._tracking.zones import ZoneMonitor

# A track's best view is classified at this age, and one more after each wait.
_FIRST_ANSWER_SECONDS = 0.5
_WAIT_SECONDS = 5
# A view this many times as good doesn't wait, or a near car would keep its answer from afar.
_FAR_BETTER = 2


class TrackHistory:
    def __init__(
        self, start: float, trajectory: Trajectory, zones: ZoneMonitor, half_life: float
    ) -> None:
        self._start, self._zones = start, zones
        self._due = start + _FIRST_ANSWER_SECONDS
        self._labels: dict[tuple[int, str], float] = defaultdict(float)
        self.class_id, self.label = -1, ""
        self._best = BestViews(half_life)
        self._best_asked = math.inf  # The rank of the best view that was sent.
        self._stages: frozenset[str] = frozenset()
        self._classified: list[tuple[StoredView, DetectedObject]] = []  # Best first.
        self._answers = _answers_of(None)
        self.trajectory = trajectory

    def see(self, found: DetectedObject, frame: Frame) -> None:
        quality = quality_of(found, frame)
        self._labels[found.class_id, found.label] += quality
        self.class_id, self.label = max(self._labels, key=self._labels.__getitem__)
        self._best.offer(found, frame, quality)
        self.trajectory.see(frame.time, found.box)
        self._zones.see(frame.time, found.box)

    def route(self, stages: frozenset[str]) -> None:
        """Sets the classifiers and parts that apply. If they change, the answers are void."""
        if stages != self._stages:
            self._stages, self._classified, self._answers = stages, [], _answers_of(None)
            self._due = min(self._due, self._start + _FIRST_ANSWER_SECONDS)
            self._best_asked = math.inf
            for view in self._best.views:
                view.is_classified = False

    def to_classify(self, time: float, has_ended: bool) -> list[StoredView]:
        """Takes the views that are due."""
        is_outdone = self._best.views[0].rank > self._best_asked + math.log2(_FAR_BETTER)
        if not self._stages or not (has_ended or is_outdone or time >= self._due):
            return []
        self._due = time + _WAIT_SECONDS
        due = [x for x in self._best.views if not x.is_classified][: None if has_ended else 1]
        for view in due:
            view.is_classified = True
        self._best_asked = max(each.rank for each in self._best.views if each.is_classified)
        return due

    def add_answer(
        self, view: StoredView, answer: DetectedObject, stages: frozenset[str], min_score: MinScore
    ) -> None:
        """Lets a view vote, unless it was classified for the `stages` of an earlier label."""
        if stages != self._stages:
            return
        ranked = sorted([*self._classified, (view, answer)], key=lambda pair: -pair[0].rank)
        self._classified, top = ranked[:VOTERS], ranked[0][0].rank
        # The view that shows the parts leads, so that their boxes belong to the track's picture.
        self._classified.sort(key=lambda pair: -sum(map(bool, pair[1].parts.values())))
        ballots = [(answer, 2 ** max(view.rank - top, -99)) for view, answer in self._classified]
        self._answers = _answers_of(vote(ballots, min_score))

    @property
    def answer(self) -> DetectedObject | None:
        """The answer for its best classified view."""
        return self._classified[0][1] if self._classified else None

    @property
    def best_view(self) -> StoredView:
        return self._classified[0][0] if self._classified else self._best.views[0]

    def in_view(self, tracklet: Tracklet) -> TrackedObject:
        return TrackedObject(
            start=round(self._start, 3),
            track=tracklet.number,
            label=self.label,
            class_id=self.class_id,
            box=tracklet.found.box,
            score=tracklet.found.score,
            points=tracklet.found.points,
            angle=tracklet.found.angle,
            crossings=tuple(self.trajectory.crossings),
            visits=tuple(self._zones.visits),
            **self._answers_at(self.trajectory.whole_box),
        )

    def ended(self, tracklet: Tracklet, source: str) -> Track:
        self.trajectory.end(tracklet.missed_at)
        self._zones.end(tracklet.seen)
        best = self.best_view
        return Track(
            source=source,
            track=tracklet.number,
            label=self.label,
            class_id=self.class_id,
            start=round(self._start, 3),
            end=round(tracklet.seen, 3),
            frames=tracklet.frames,
            best=best.to_view(),
            crossings=self.trajectory.crossings,
            visits=self._zones.visits,
            **self._answers_at(best.found.box),
        )

    def _answers_at(self, box: Box) -> dict[str, Any]:
        views = [answer for _, answer in self._classified]
        return self._answers | {"parts": parts_at(box, self._answers["parts"], views)}


def _answers_of(found: DetectedObject | None) -> dict[str, Any]:
    keys = ("classifications", "features", "skipped", "parts")
    return {key: getattr(found, key) if found else {} for key in keys}
