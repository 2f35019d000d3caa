"""What `client.watch` yields, and what its receivers get."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self, TypeAlias

from closeup import Classification, DetectedObject, printable
from closeup._entries import read, write
from closeup._objects import by_name, classification, detected_object, to_entry

Kind: TypeAlias = Literal[
    "start", "cross", "enter", "leave", "alert", "end", "camera_down", "camera_up"
]

_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that has happened to a track or to a camera. What doesn't apply to it is None."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The same each time that this event is sent."""
    event: Kind
    camera: str
    time: float
    """Seconds from the camera's first frame."""
    at: datetime
    """The same moment on the wall clock, in UTC."""
    track: int | None = None
    label: str | None = None
    box: tuple[float, float, float, float] | None = None
    classifications: Mapping[str, list[Classification]] = field(default_factory=dict)
    """The track's answers so far."""
    parts: Mapping[str, list[DetectedObject]] = field(default_factory=dict)
    line: str | None = None
    direction: Literal["in", "out"] | None = None
    zone: str | None = None
    alert: str | None = None
    seconds: float | None = None
    """How long the visit has lasted, or without a zone the track."""
    reason: str | None = None
    """Why a camera is down."""
    snapshot: str | None = None
    """The path of its picture."""

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """Reads an event as a receiver gets it."""
        return read(
            cls,
            document,
            at=datetime.fromisoformat(document["at"]),
            box=tuple(document["box"]) if "box" in document else None,
            classifications=by_name(classification, document.get("classifications", {})),
            parts=by_name(detected_object, document.get("parts", {})),
        )

    def to_dict(self) -> dict[str, Any]:
        """The event as a receiver gets it."""
        entry = write(
            self,
            at=self.at.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            box=self.box and list(self.box),
            classifications=None if self.track is None else by_name(write, self.classifications),
            parts=by_name(to_entry, self.parts) or None,
        )
        return {"format": _FORMAT, **{key: x for key, x in entry.items() if x is not None}}

    @property
    def text(self) -> str:
        """What has happened, in words."""
        what = {
            "start": "appeared",
            "cross": f"crossed {self.line}, {self.direction}",
            "enter": f"entered {self.zone}",
            "leave": f"left {self.zone} after {self.seconds or 0:.1f} s",
            "alert": f"raised the alert {self.alert}",
            "end": f"is gone after {self.seconds or 0:.1f} s",
            "camera_down": f"is down: {self.reason}",
            "camera_up": "is back",
        }[self.event]
        owners: list[Event | DetectedObject] = [
            self,
            *(each for found in self.parts.values() for each in found),
        ]
        answers = (f"{x}: {y[0]}" for each in owners for x, y in each.classifications.items() if y)
        who = "" if self.track is None else f"#{self.track} {self.label}".rstrip()
        return "; ".join([f"{who} {what}".lstrip(), *answers])

    def __str__(self) -> str:
        return printable(f"{self.at.astimezone():%H:%M:%S}  {self.camera}  {self.text}")
