"""The result document as Python objects."""

import math
import os
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from closeup import _table
from closeup._address import FilePath
from closeup._types import Array, FileSource, ImageSource, Picture

if TYPE_CHECKING:
    import supervision

_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Classification:
    label: str
    class_id: int
    score: float

    def __str__(self) -> str:
        return f"{_table.printable(self.label)} {self.score:.2f}"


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
        return _table.line(self)


@dataclass(frozen=True, kw_only=True)
class Result:
    build: str
    """A digest of the weights and settings that gave this result."""
    width: int
    height: int
    truncated: bool
    """Whether a cap dropped objects."""
    objects: list[DetectedObject]
    """Best score first, or in the order of the caller's boxes."""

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

    @property
    def xyxy(self) -> Array:
        """The boxes, as float32 of the shape (objects, 4)."""
        return self._column("box", "float32").reshape(-1, 4)

    @property
    def scores(self) -> Array:
        return self._column("score", "float32")

    @property
    def class_ids(self) -> Array:
        return self._column("class_id", "int64")

    @property
    def labels(self) -> list[str]:
        return [each.label for each in self.objects]

    @overload
    def crops(self, image: Array) -> list[Array]: ...
    @overload
    def crops(self, image: FileSource | Picture | None = None) -> list[Picture]: ...
    def crops(self, image: ImageSource | None = None) -> list[Array] | list[Picture]:
        """Every pixel that each box touches: views of an array, and otherwise PIL images.

        `image` may be left out if the result came from a path.
        """
        from closeup import _drawing

        corners = [
            (math.floor(x1), math.floor(y1), math.ceil(x2), math.ceil(y2))
            for x1, y1, x2, y2 in (each.box for each in self.objects)
        ]
        return _drawing.cut(self._photo(image), corners, (self.width, self.height))

    @overload
    def draw(self, image: Array, *, font: FilePath | None = None, rgb: bool = False) -> Array: ...
    @overload
    def draw(
        self, image: FileSource | Picture | None = None, *, font: FilePath | None = None
    ) -> Picture: ...
    def draw(
        self, image: ImageSource | None = None, *, font: FilePath | None = None, rgb: bool = False
    ) -> Array | Picture:
        """A copy with boxes and labels: an array for an array, and otherwise a PIL image.

        `image` may be left out if the result came from a path, and may be a scaled copy.
        `font` is a TrueType or OpenType file; the built-in one has Latin letters only.
        """
        from closeup import _drawing

        return _drawing.annotate(self._photo(image), self, font, rgb)

    def to_supervision(self) -> "supervision.Detections":
        """Each classifier's best class is in `data`, as "NAME.label" and "NAME.score"."""
        from closeup import _supervision

        return _supervision.detections(self)

    def __str__(self) -> str:
        return _table.render(self)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    def _repr_jpeg_(self) -> bytes | None:
        from closeup import _drawing

        source = getattr(self, "_source", None)
        return None if source is None else _drawing.preview(source, self)

    def _column(self, key: str, dtype: str) -> Array:
        import numpy as np

        return np.array([getattr(each, key) for each in self.objects], dtype)

    def _photo(self, image: ImageSource | None) -> ImageSource:
        # Pixels that a notebook keeps don't count, or its code would fail as a script.
        if image is None and isinstance(source := getattr(self, "_source", None), Path):
            return source
        if image is None:
            raise ValueError("Pass the image: only a result that came from a path knows it.")
        return image


def remember(result: Result, source: object, file: bytes | None) -> None:
    """A path always. Pixels only for Jupyter's picture: a list of results would fill memory."""
    if isinstance(source, str | os.PathLike):
        object.__setattr__(result, "_source", Path(source).absolute())
    elif "ipykernel" in sys.modules:
        object.__setattr__(result, "_source", file)


def classification(entry: Mapping[str, Any]) -> Classification:
    return Classification(**_class_of(entry))


def _object(entry: Mapping[str, Any]) -> DetectedObject:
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
