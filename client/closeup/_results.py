"""The result document as Python objects."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from closeup._entries import read, write
from closeup._objects import DetectedObject, detected_object, to_entry
from closeup._table import render
from closeup._types import Array, FilePath, FileSource, ImageSource, Picture

if TYPE_CHECKING:
    import supervision

_FORMAT = 1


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
        """Reads a result document. Keys that this version doesn't know are kept for `to_dict`."""
        return read(cls, document, objects=list(map(detected_object, document["objects"])))

    def to_dict(self) -> dict[str, Any]:
        """The result document."""
        return {"format": _FORMAT, **write(self, objects=list(map(to_entry, self.objects)))}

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
    def crops(self, image: Array, *, transparent: bool = False) -> list[Array]: ...
    @overload
    def crops(
        self, image: FileSource | Picture | None = None, *, transparent: bool = False
    ) -> list[Picture]: ...
    def crops(
        self, image: ImageSource | None = None, *, transparent: bool = False
    ) -> list[Array] | list[Picture]:
        """Every pixel that each box touches: views of an array, and otherwise PIL images.

        `image` may be left out if the result came from a path. With `transparent`, each crop is
        a copy with an alpha channel, and only the pixels of the object's mask show.
        """
        from closeup._drawing.objects import cut

        if transparent and any(x.class_id >= 0 and not x.mask for x in self.objects):
            raise ValueError("transparent needs masks, which only a segmentation model gives.")
        return cut(self._photo(image), self.objects, self._size_wh, transparent)

    @overload
    def draw(self, image: Array, *, font: FilePath | None = None, rgb: bool = False) -> Array: ...
    @overload
    def draw(
        self, image: FileSource | Picture | None = None, *, font: FilePath | None = None
    ) -> Picture: ...
    def draw(
        self, image: ImageSource | None = None, *, font: FilePath | None = None, rgb: bool = False
    ) -> Array | Picture:
        """A copy with boxes, masks and labels: an array for an array, and otherwise a PIL image.

        `image` may be left out if the result came from a path, and may be a scaled copy.
        `font` is a TrueType or OpenType file; the built-in one has Latin letters only.
        """
        from closeup._drawing.objects import annotate

        return annotate(self._photo(image), self.objects, self._size_wh, font, rgb)

    def to_supervision(self) -> "supervision.Detections":
        """The best of each classifier and part is in `data`, as "NAME.label" and "NAME.score"."""
        from closeup._supervision import detections

        return detections(self.objects, self.xyxy, self.scores, self.class_ids)

    def __str__(self) -> str:
        return render(self.objects, self._size_wh, self.truncated)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    def _repr_jpeg_(self) -> bytes | None:
        from closeup._drawing.objects import preview

        source = getattr(self, "_source", None)
        return None if source is None else preview(source, self.objects, self._size_wh)

    @property
    def _size_wh(self) -> tuple[int, int]:
        return self.width, self.height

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
