"""Turns a photo's result, or a video's track, into an index's entries."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from closeup import Cascade, DetectedObject, Result, Track
from closeup._entries import write
from closeup._images import picture_of
from closeup._objects import by_name
from closeup._outputs.report.report import Thumbnails
from closeup.search.records import Entry


@dataclass(frozen=True)
class FeatureSource:
    """The classifier of a cascade that gives an index its features."""

    cascade: Cascade
    name: str

    @property
    def part(self) -> str | None:
        return self.cascade.classifiers[self.name].part

    @property
    def labels(self) -> list[str]:
        return self.cascade.parts[self.part].labels if self.part else self.cascade.labels

    @property
    def classifiers(self) -> list[str]:
        """This one, and the others whose answers an entry can hold."""
        others = self.cascade.classifiers.items()
        return [self.name, *(x for x, y in others if y.part == self.part and not y.features)]

    def objects_in(self, objects: Sequence[DetectedObject]) -> Iterator[DetectedObject]:
        """Those that have features. If the classifier sees a part, these are the parts."""
        for whole in objects:
            own = whole.parts.get(self.part, []) if self.part else [whole]
            yield from (each for each in own if self.name in each.features)

    def of_photo(self, photo: Path, result: Result) -> list[Entry]:
        thumbnails = Thumbnails(lambda: picture_of(photo), (0, 0))
        return [self._entry(x, None, thumbnails.of(x.box)) for x in self.objects_in(result.objects)]

    def of_track(self, track: Track) -> list[Entry]:
        best = track.best
        left, top = (max(math.floor(each), 0) for each in best.box[:2])
        # A part may have been seen in another frame, so its picture is its object's.
        thumbnails = Thumbnails(lambda: picture_of(best.image), (left, top))
        found = self.objects_in([track.to_object()])
        return [self._entry(each, best.time, thumbnails.of(best.box)) for each in found]

    def _entry(self, found: DetectedObject, time: float | None, thumbnail: bytes | None) -> Entry:
        answers = json.dumps(by_name(write, found.classifications))
        head = (found.label, found.class_id, found.score, found.box)
        return Entry(*head, time, answers, thumbnail, np.array(found.features[self.name], "f"))
