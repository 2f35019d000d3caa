"""Takes in a run's objects, and sorts them for the page."""

import functools
import io
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from PIL import Image

from closeup import CloseupError, DetectedObject
from closeup._drawing.objects import NO_ANSWER
from closeup._outputs.report.gallery import Category, Gallery, Origin, Tile

Box = tuple[float, float, float, float]
# It is called at most once, and only if a crop is wanted.
LazyPicture = Callable[[], Image.Image]

CROSSINGS = "Crossings"
OBJECTS = "Objects"
EMPTY_PHOTOS = "Photos without objects"

_CROP_SIDE = 128


class Report:
    """What a report will show. `failures` is the job's own, which grows as that runs."""

    def __init__(self, path: Path, failures: Mapping[Any, str]) -> None:
        self.path, self.failures = path, failures
        self.gallery = Gallery()
        # The figures at the top, each by what it counts.
        self.totals: Counter[str] = Counter()
        # What the reader must know of the whole run.
        self.notes: list[str] = []

    def link_to(self, file: Path) -> str | None:
        """A relative URL, which still works when both are moved. Windows has none across drives."""
        with suppress(ValueError):
            return quote(os.fsencode(Path(os.path.relpath(file, self.path.parent)).as_posix()))
        return None

    def add(
        self,
        source: Origin,
        objects: Sequence[DetectedObject],
        picture: LazyPicture,
        corner: tuple[int, int] = (0, 0),
        also_on: Sequence[Category] = (),
    ) -> None:
        """Adds a picture's objects. `corner` is its place in the pixels that the boxes count in."""
        crops = Thumbnails(picture, corner)

        def file_under(category: Category, score: float, caption: str, box: Box | None) -> None:
            self.gallery.add(category, score, lambda: Tile(score, caption, source, crops.of(box)))

        if not objects:
            file_under(Category(EMPTY_PHOTOS, "nothing found", is_remark=True), 0, "", None)
        for found in objects:
            for entry in _entries(found, OBJECTS):
                file_under(*entry)
            for category in also_on:
                file_under(category, found.score, _answers(found) or found.label, found.box)


def _entries(found: DetectedObject, section: str) -> Iterator[tuple[Category, float, str, Box]]:
    """Each category of an object and of its parts, with the score and caption there."""
    box = found.box
    if found.label:
        yield Category(section, found.label), found.score, _answers(found), box
    elif not found.classifications:
        yield Category(section, "the whole photo", is_remark=True), 0, "", box

    remarks = {f"Classifier {name}": why.replace("_", " ") for name, why in found.skipped.items()}
    for name, ranked in found.classifications.items():
        title = f"Classifier {name}"
        if not ranked:
            remarks[title] = NO_ANSWER
        elif ranked[0].class_id < 0:
            # Text has no classes: every number plate would be a group of its own.
            yield Category(title, "text"), ranked[0].score, ranked[0].label, box
        else:
            yield Category(title, ranked[0].label), ranked[0].score, found.label, box
    for name, parts in found.parts.items():
        remarks |= {} if parts else {f"Part {name}": "not found"}
        for part in parts:
            yield from _entries(part, f"Part {name}")
    for title, remark in remarks.items():
        yield Category(title, remark, is_remark=True), 0, found.label, box


def _answers(found: DetectedObject) -> str:
    return ", ".join(each[0].label for each in found.classifications.values() if each)


class Thumbnails:
    """Small JPEGs of a picture's objects."""

    def __init__(self, picture: LazyPicture, origin: tuple[int, int]) -> None:
        self._load, self._origin = picture, origin
        self._made: dict[Box | None, bytes] = {}

    @functools.cached_property
    def _picture(self) -> Image.Image | None:
        try:
            return self._load()
        except (CloseupError, OSError, ValueError):
            return None

    def of(self, box: Box | None) -> bytes | None:
        """A small JPEG, of the whole picture if there is no box. None if that can't be read."""
        if self._picture is None:
            return None
        if box not in self._made:
            crop = self._picture.crop(box and self._corners(box))
            crop.thumbnail((_CROP_SIDE, _CROP_SIDE))
            file = io.BytesIO()
            crop.save(file, "JPEG", quality=72, optimize=True, comment=b"")
            self._made[box] = file.getvalue()
        return self._made[box]

    def _corners(self, box: Box) -> Box:
        x, y = self._origin
        left, top = math.floor(box[0]) - x, math.floor(box[1]) - y
        return left, top, max(math.ceil(box[2]) - x, left + 1), max(math.ceil(box[3]) - y, top + 1)
