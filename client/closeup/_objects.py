"""One object of a result, and what the classifiers made of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from closeup._text import printable


@dataclass(frozen=True, kw_only=True)
class Classification:
    label: str
    class_id: int
    score: float

    def __str__(self) -> str:
        return f"{printable(self.label)} {self.score:.2f}"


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

    def __str__(self) -> str:
        box = ", ".join(f"{value:.0f}" for value in self.box)
        head = f"{printable(self.label)} {self.score:.2f} at ({box})".strip()
        return "; ".join([head, *(f"{name}: {text}" for name, text in answers(self).items())])


def classification(entry: Mapping[str, Any]) -> Classification:
    return Classification(**_class_of(entry))


def detected_object(entry: Mapping[str, Any]) -> DetectedObject:
    classifications = {
        name: list(map(classification, ranked)) for name, ranked in entry["classifications"].items()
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


def answers(found: DetectedObject) -> dict[str, str]:
    """Each classifier's, as text."""
    return {
        **{
            name: _listed(ranked) or "(no answer)" for name, ranked in found.classifications.items()
        },
        **{name: f"({len(values)} features)" for name, values in found.features.items()},
        **{name: f"({why.replace('_', ' ')})" for name, why in found.skipped.items()},
    }


def _listed(ranked: list[Classification]) -> str:
    return ", ".join(map(str, ranked))
