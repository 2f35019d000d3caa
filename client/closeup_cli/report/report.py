"""Takes in a run's objects, and sorts them for the page."""

import functools
import io
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from PIL import Image

from closeup import CloseupError, DetectedObject
from closeup._drawing import NO_ANSWER
from closeup_cli.report.gallery import Gallery, Shelf, Source, Tile

Box = tuple[float, float, float, float]
# It is called at most once, and only if a crop is wanted.
LazyPicture = Callable[[], Image.Image]

CROSSINGS = "Crossings"
OBJECTS = "Objects"
EMPTY_PHOTOS = "Photos without objects"

_CROP_SIDE = 128
_MOST_FAILURES = 200


class Report:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.gallery = Gallery()
        # The figures at the top, each by what it counts.
        self.totals: Counter[str] = Counter()
        # What the reader must know of the whole run.
        self.notes: list[str] = []
        self.failures: list[tuple[str, str]] = []
        self.failure_count = 0

    def link_to(self, file: Path) -> str | None:
        """Relative, so that it still works when both are moved. Windows has none across drives."""
        with suppress(ValueError):
            return quote(os.fsencode(Path(os.path.relpath(file, self.path.parent)).as_posix()))
        return None

    def add(
        self,
        source: Source,
        objects: Sequence[DetectedObject],
        picture: LazyPicture,
        origin: tuple[int, int] = (0, 0),
        also_on: Sequence[Shelf] = (),
    ) -> None:
        """`origin` is where the picture's corner lies in the pixels that the boxes count in."""
        crops = _Crops(picture, origin)

        def shelve(shelf: Shelf, score: float, caption: str, box: Box | None) -> None:
            self.gallery.add(shelf, score, lambda: Tile(score, caption, source, crops.of(box)))

        if not objects:
            shelve(Shelf(EMPTY_PHOTOS, "nothing found", is_remark=True), 0, "", None)
        for found in objects:
            for entry in _entries(found, OBJECTS):
                shelve(*entry)
            for shelf in also_on:
                shelve(shelf, found.score, _answers(found) or found.label, found.box)

    def fail(self, name: str, cause: str) -> None:
        self.failure_count += 1
        if len(self.failures) < _MOST_FAILURES:
            self.failures.append((name, cause))


def _entries(found: DetectedObject, section: str) -> Iterator[tuple[Shelf, float, str, Box]]:
    """Each shelf that an object or one of its parts goes on, with the score and caption there."""
    box = found.box
    if found.label:
        yield Shelf(section, found.label), found.score, _answers(found), box
    elif not found.classifications:
        yield Shelf(section, "the whole photo", is_remark=True), 0, "", box

    remarks = {f"Classifier {name}": why.replace("_", " ") for name, why in found.skipped.items()}
    for name, ranked in found.classifications.items():
        title = f"Classifier {name}"
        if not ranked:
            remarks[title] = NO_ANSWER
        elif ranked[0].class_id < 0:
            # Text has no classes: every number plate would be a group of its own.
            yield Shelf(title, "text"), ranked[0].score, ranked[0].label, box
        else:
            yield Shelf(title, ranked[0].label), ranked[0].score, found.label, box
    for name, parts in found.parts.items():
        remarks |= {} if parts else {f"Part {name}": "not found"}
        for part in parts:
            yield from _entries(part, f"Part {name}")
    for title, remark in remarks.items():
        yield Shelf(title, remark, is_remark=True), 0, found.label, box


def _answers(found: DetectedObject) -> str:
    return ", ".join(each[0].label for each in found.classifications.values() if each)


class _Crops:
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
