"""The annotated video."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from closeup import DetectedObject, Track, TrackedFrame, TrackedObject
from closeup._drawing.label_places import Rectangle
from closeup._drawing.marks import load_font
from closeup._drawing.objects import draw_on
from closeup._images import picture_of
from closeup._outputs.mp4 import Mp4Writer
from closeup._tracking.lines import Line
from closeup._tracking.zones import Zone


class VideoWriter:
    """Draws one source's tracks, lines, zones and counts on its frames."""

    def __init__(
        self, path: Path, lines: Sequence[Line], zones: Sequence[Zone], font: Path | None
    ) -> None:
        self._file, self._lines, self._zones, self._font = Mp4Writer(path), lines, zones, font
        self._counts: Counter[tuple[int, str]] = Counter()
        self._counted: dict[int, Counter[tuple[int, str]]] = {}

    def add(self, event: TrackedFrame | Track) -> None:
        if isinstance(event, Track):
            self._count(event)
            del self._counted[event.track]
            return
        for each in event.objects:
            self._count(each)
        self._inside = Counter(x.zone for y in event.objects for x in y.visits if x.end is None)
        objects: list[DetectedObject] = list(map(_captioned, event.objects))
        picture = picture_of(event.image)
        self._draw(picture, objects)
        self._file.add(event.time, picture)

    def close(self) -> bool:
        """Finishes the file, and returns whether there is one."""
        return self._file.close()

    def _count(self, tracked: TrackedObject | Track) -> None:
        now: Counter[tuple[int, str]] = Counter((x.line, x.direction) for x in tracked.crossings)
        self._counts += now - self._counted.get(tracked.track, Counter())
        self._counted[tracked.track] = now

    def _draw(self, picture: Image.Image, objects: list[DetectedObject]) -> None:
        draw, size = ImageDraw.Draw(picture), max(14, max(picture.size) // 36)
        # First, so that they strike through no label.
        for line in self._lines:
            draw.line(tuple(line), "yellow", max(2, size // 8))
        for zone in self._zones:
            draw.line([*zone.points, zone.points[0]], "cyan", max(2, size // 8))
        counts = [*self._placed_counts(picture.size, size), *self._placed_zones(picture.size, size)]
        draw_on(picture, objects, picture.size, self._font, [place for _, place in counts])
        for text, (x1, y1, x2, y2) in counts:
            draw.rectangle((x1, y1, x2, y2), "black")
            middle = (x1 + x2) / 2, (y1 + y2) / 2
            draw.text(middle, text, "yellow", load_font(self._font, size), "mm")

    def _placed_zones(self, size_wh: tuple[int, int], size: int) -> Iterator[tuple[str, Rectangle]]:
        """Each zone's name with the number of objects in it, at its first point."""
        for zone in self._zones:
            text = f"{' '.join(zone.name.split())} {self._inside[zone.name]}"
            half = (
                np.array([load_font(self._font, size).getlength(text) + size / 2, 1.5 * size]) / 2
            )
            (x1, y1), (x2, y2) = np.add(
                np.clip(zone.points[0], half, size_wh - half), [-half, half]
            )
            yield text, (x1, y1, x2, y2)

    def _placed_counts(
        self, size_wh: tuple[int, int], size: int
    ) -> Iterator[tuple[str, Rectangle]]:
        """Each count and its place: at a line's first point, on the side that it leads to."""
        font = load_font(self._font, size)
        for index, line in enumerate(self._lines):
            right = np.array([line.y1 - line.y2, line.x2 - line.x1]) / line.length
            name = f"line {index} " * (len(self._lines) > 1)
            texts = [f"{name}{way} {self._counts[index, way]}" for way in ("in", "out")]
            half = np.array([max(map(font.getlength, texts)) + size / 2, 1.5 * size]) / 2
            step = right * (half + size / 4)
            reach = half + abs(step)
            start = np.clip((line.x1, line.y1), reach, size_wh - reach)
            for text, centre in zip(texts, (start + step, start - step), strict=True):
                (x1, y1), (x2, y2) = centre - half, centre + half
                yield text, (x1, y1, x2, y2)


def _captioned(found: TrackedObject) -> DetectedObject:
    """The object with its track's number, which also chooses its colour."""
    return replace(found, label=f"#{found.track} {found.label}", class_id=found.track)
