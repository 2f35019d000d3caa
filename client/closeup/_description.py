"""What a server says about its cascade."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from closeup._entries import read


@dataclass(frozen=True, kw_only=True)
class Classifier:
    labels: list[str] | None = field(repr=False)
    """By class id. None if it gives raw features or text."""
    classes: list[str] | None
    """The detector's labels that it applies to. None is all."""
    top_k: int
    min_score: float
    part: str | None = None
    """The part whose objects it sees. `classes` then names that part's labels."""
    output: str = "classes"
    """Or "features", or "text"."""
    aligns: bool = False
    """Whether it needs an object's points, which a caller's own box lacks."""
    template: list[list[float]] | None = None
    """If it aligns, where each point lands in its input: x and y, as fractions."""
    size: list[int] | None = None
    """If it aligns, its input's height and width."""
    fills_background: bool = False
    """Whether it needs an object's mask, which a caller's own box lacks."""
    features: int | None = None
    """If it gives features, how many for each object."""
    network: str | None = None
    """If it gives features, a digest that is equal wherever they can be compared with these."""


@dataclass(frozen=True, kw_only=True)
class Part:
    labels: list[str]
    """By class id."""
    of: list[str] | None
    """The main detector's labels on which it is looked for. None is all."""
    max_objects: int
    min_score: float | None = None
    class_min_score: Mapping[str, float] = field(default_factory=dict)
    points: int = 0
    """Landmarks of each object."""
    masks: bool = False
    rotated: bool = False


@dataclass(frozen=True, kw_only=True)
class Cascade:
    name: str
    build: str
    labels: list[str]
    """The detector's, by class id."""
    classifiers: Mapping[str, Classifier]
    parts: Mapping[str, Part] = field(default_factory=dict)
    points: int = 0
    """Landmarks of each of the detector's objects."""
    tiles: int | None = None
    """The side of the squares that are searched besides the whole photo, in pixels."""
    min_score: float | None = None
    """The detector's. None if there is no detector."""
    class_min_score: Mapping[str, float] = field(default_factory=dict)
    """For the labels that have their own."""
    size: list[int] | None = None
    """The height and width of the detector's input. None if there is no detector."""
    stretches: bool = False
    """Whether a photo loses its aspect ratio in that input."""
    masks: bool = False
    """Whether the detector's objects have masks."""
    rotated: bool = False
    """Whether their boxes are rotated. The corners are then their four points."""
    file_mib: float | None = None
    """The largest file that the server takes. None if the server doesn't say."""

    @property
    def has_masks(self) -> bool:
        """Whether the detector or any part gives masks, which `masks=False` would save."""
        return self.masks or any(each.masks for each in self.parts.values())

    @classmethod
    def _from_dict(cls, document: Mapping[str, Any]) -> Self:
        classifiers = {name: _classifier(each) for name, each in document["classifiers"].items()}
        parts = {name: read(Part, each) for name, each in document.get("parts", {}).items()}
        return read(cls, document, classifiers=classifiers, parts=parts)


def _classifier(entry: Mapping[str, Any]) -> Classifier:
    usual = "features" if entry["labels"] is None else "classes"
    return read(Classifier, entry, output=entry.get("output", usual))
