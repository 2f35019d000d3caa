"""What a server says about its cascade."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class Classifier:
    labels: list[str] | None = field(repr=False)
    """By class id. None if it gives raw features."""
    classes: list[str] | None
    """The detector's labels that it applies to. None is all."""
    top_k: int
    min_score: float


@dataclass(frozen=True, kw_only=True)
class Cascade:
    name: str
    build: str
    labels: list[str]
    """The detector's, by class id."""
    classifiers: Mapping[str, Classifier]

    @classmethod
    def _from_dict(cls, document: Mapping[str, Any]) -> Self:
        keys = ("labels", "classes", "top_k", "min_score")
        classifiers = {
            name: Classifier(**{key: each[key] for key in keys})
            for name, each in document["classifiers"].items()
        }
        fields = {key: document[key] for key in ("name", "build", "labels")}
        return cls(classifiers=classifiers, **fields)
