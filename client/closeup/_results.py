"""The result document as Python objects."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Classification:
    label: str
    class_id: int
    score: float


@dataclass(frozen=True, kw_only=True)
class DetectedObject:
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2, in pixels of the upright photo."""
    label: str
    class_id: int
    score: float
    classifications: Mapping[str, list[Classification]]
    """For each classifier that ran, its classes, best first. Empty if none passed `min_score`."""
    features: Mapping[str, list[float]] = field(default_factory=dict)
    """For each classifier that ran and gives raw features, those."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """For each classifier that applies to this class but did not run, why: "too_small"."""


@dataclass(frozen=True, kw_only=True)
class Result:
    build: str
    """A digest of the weights and settings that gave this result."""
    width: int
    height: int
    truncated: bool
    """Whether a cap dropped objects."""
    objects: list[DetectedObject]
    """Best score first."""

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """Reads a result document. Fields that this version doesn't know are ignored."""
        return cls(
            build=document["build"],
            width=document["width"],
            height=document["height"],
            truncated=document["truncated"],
            objects=[_object(each) for each in document["objects"]],
        )

    def to_dict(self) -> dict[str, Any]:
        """The result document."""
        document: dict[str, Any] = {"format": _FORMAT, **asdict(self)}
        for each in document["objects"]:
            each["box"] = list(each["box"])
            for key in ("features", "skipped"):
                if not each[key]:
                    del each[key]
        return document


def _object(entry: Mapping[str, Any]) -> DetectedObject:
    classifications = {
        name: [Classification(**_class_of(each)) for each in ranked]
        for name, ranked in entry["classifications"].items()
    }
    return DetectedObject(
        box=tuple(entry["box"]),
        classifications=classifications,
        features=entry.get("features", {}),
        skipped=entry.get("skipped", {}),
        **_class_of(entry),
    )


def _class_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: entry[key] for key in ("label", "class_id", "score")}
