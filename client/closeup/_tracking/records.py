"""What `client.track` takes and yields."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

from closeup._objects import Classification, DetectedObject, answers, to_entry
from closeup._text import printable
from closeup._types import Array

if TYPE_CHECKING:
    from closeup._sources.frames import Frame

Lines: TypeAlias = Iterable[Sequence[float]]
Box: TypeAlias = tuple[float, float, float, float]

_FORMAT = 1
_ANSWERS = ("classifications", "features", "skipped", "parts")


@dataclass(frozen=True, kw_only=True)
class Crossing:
    """A track's passage over a line."""

    line: int
    """Its index among the lines that were given."""
    time: float
    direction: Literal["in", "out"]
    """ "in" is to the right of someone who walks the line from its first point to its second."""


@dataclass(frozen=True, kw_only=True)
class Visit:
    """A track's stay in a zone."""

    zone: str
    start: float
    end: float | None
    """None while it lasts."""

    @property
    def seconds(self) -> float:
        """How long a visit that has ended lasted."""
        return round((self.start if self.end is None else self.end) - self.start, 3)


@dataclass(frozen=True, kw_only=True)
class TrackedObject(DetectedObject):
    """An object in one frame. Its label and its answers are its track's vote so far."""

    track: int
    start: float = 0
    """When its track began."""
    crossings: Sequence[Crossing] = ()
    visits: Sequence[Visit] = ()


@dataclass(frozen=True, kw_only=True)
class TrackedFrame:
    """One frame, with the objects that are tracked in it."""

    source: str
    time: float
    """Seconds from the source's first frame."""
    image: Array = field(repr=False, compare=False)
    """Upright, and BGR."""
    objects: list[TrackedObject]
    dropped: int
    """How many frames of a live source have been dropped so far, to keep up with it."""
    duration: float | None
    """The source's length in seconds, if it states one."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_frame": self.image}


def frame_of(tracked: TrackedFrame) -> "Frame":
    """The source's own frame, of which `image` has the pixels."""
    return cast("Frame", vars(tracked)["_frame"])


def _pixels_of(tracked: TrackedFrame) -> Array:
    frame = frame_of(tracked)
    return cast(Array, getattr(frame, "pixels", frame))


# The tracker passes a `Frame`, which is converted only if someone reads `image`.
TrackedFrame.image = property(_pixels_of, lambda x, y: vars(x).update(_frame=y))  # type: ignore[assignment]


@dataclass(frozen=True, kw_only=True)
class View:
    """A track's object in one frame."""

    time: float
    box: Box
    score: float
    image: Array = field(repr=False, compare=False)
    """The pixels that the box touches, as BGR."""


@dataclass(frozen=True, kw_only=True)
class Track:
    """One object, from its first frame to its last. Its answers are as a `DetectedObject`'s."""

    source: str
    track: int
    """Counts from 1 in each source."""
    label: str
    class_id: int
    start: float
    end: float
    frames: int
    """Those in which it was detected."""
    best: View
    classifications: Mapping[str, list[Classification]]
    features: Mapping[str, list[float]]
    skipped: Mapping[str, str]
    parts: Mapping[str, list[DetectedObject]]
    crossings: list[Crossing]
    visits: list[Visit] = field(default_factory=list)

    def __str__(self) -> str:
        name = printable(f"{self.source}  #{self.track} {self.label}".rstrip())
        said = answers(self.to_object())
        for parts in self.parts.values():
            said |= answers(parts[0]) if parts else {}
        notes = [f"{key}: {text}" for key, text in said.items()]
        notes += [f"line {x.line}: {x.direction} at {x.time:.1f} s" for x in self.crossings]
        notes += [f"in {printable(x.zone)} for {x.seconds:.1f} s" for x in self.visits]
        return "; ".join([f"{name} from {self.start:.1f} to {self.end:.1f} s", *notes])

    def to_object(self) -> DetectedObject:
        """Its best view with its answers, for code that is written for a photo's objects."""
        return DetectedObject(
            box=self.best.box,
            score=self.best.score,
            **{key: getattr(self, key) for key in ("label", "class_id", *_ANSWERS)},
        )

    def to_dict(self) -> dict[str, Any]:
        """What `closeup track --json` prints."""
        own = ("source", "track", "label", "class_id", "start", "end", "frames")
        return {
            "format": _FORMAT,
            **{key: getattr(self, key) for key in own},
            "best": {"time": self.best.time, "box": list(self.best.box), "score": self.best.score},
            **{key: x for key, x in to_entry(self.to_object()).items() if key in _ANSWERS},
            "crossings": list(map(asdict, self.crossings)),
            "visits": list(map(asdict, self.visits)),
        }
