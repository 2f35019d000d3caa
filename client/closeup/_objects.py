"""One object of a result, and what the classifiers made of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from closeup._entries import read, write
from closeup._masks import Mask
from closeup._text import printable

_ONLY_WITH_CONTENT = ("features", "skipped", "points", "mask", "parts")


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
    """For each classifier or part that applies but did not run, why, such as "too_small"."""
    points: Sequence[tuple[float, float, float]] = ()
    """Landmarks, or a rotated box's four corners: x and y in pixels of the photo, and a score."""
    angle: float | None = None
    """Only for a rotated box: the slope of its long side, in degrees clockwise."""
    mask: Mask | None = None
    """The object's pixels, if the detector is a segmentation model."""
    parts: Mapping[str, list["DetectedObject"]] = field(default_factory=dict)
    """For each part that was looked for on this object, what was found, best first."""

    def __str__(self) -> str:
        box = ", ".join(f"{value:.0f}" for value in self.box)
        head = f"{printable(self.label)} {self.score:.2f} at ({box})".strip()
        texts = answers(self)
        texts |= {
            x: f"[{'], ['.join(map(str, found))}]" for x, found in self.parts.items() if found
        }
        return "; ".join([head, *(f"{name}: {text}" for name, text in texts.items())])


def classification(entry: Mapping[str, Any]) -> Classification:
    return read(Classification, entry)


def detected_object(entry: Mapping[str, Any]) -> DetectedObject:
    mask = entry.get("mask")
    return read(
        DetectedObject,
        entry,
        box=tuple(entry["box"]),
        classifications=by_name(classification, entry["classifications"]),
        points=tuple(map(tuple, entry.get("points", ()))),
        mask=mask and read(Mask, mask, size=tuple(mask["size"])),
        parts=by_name(detected_object, entry.get("parts", {})),
    )


def to_entry(found: DetectedObject) -> dict[str, Any]:
    entry = write(
        found,
        box=list(found.box),
        classifications=by_name(write, found.classifications),
        features={name: list(values) for name, values in found.features.items()},
        points=list(map(list, found.points)),
        mask=found.mask and write(found.mask, size=list(found.mask.size)),
        parts=by_name(to_entry, found.parts),
    )
    if found.angle is None:
        del entry["angle"]
    return {key: value for key, value in entry.items() if value or key not in _ONLY_WITH_CONTENT}


def by_name(convert: Callable[[Any], Any], lists: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {name: list(map(convert, each)) for name, each in lists.items()}


def answers(found: DetectedObject) -> dict[str, str]:
    """Each classifier's and each part's, as text."""
    return {
        **{
            name: _listed(ranked) or "(no answer)" for name, ranked in found.classifications.items()
        },
        **{name: f"({len(values)} features)" for name, values in found.features.items()},
        **{name: f"({len(each) or 'not'} found)" for name, each in found.parts.items()},
        **{name: f"({why.replace('_', ' ')})" for name, why in found.skipped.items()},
    }


def _listed(ranked: list[Classification]) -> str:
    return ", ".join(map(str, ranked))
