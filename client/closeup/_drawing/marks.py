"""Paints boxes, points and labels on a picture, at a size that suits it."""

import colorsys
import functools
import math
import os
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont

from closeup._drawing.label_places import LabelPlacer, Rectangle
from closeup._errors import CloseupError
from closeup._types import FilePath

Colour = tuple[int, ...]
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Successive classes get hues that lie far apart.
_GOLDEN_RATIO = 0.618034
_SMALLEST_TEXT = 12
_LETTERS_IN_A_ROW = 36
# An object of this many lines of text across gets the larger text and the thicker outline.
_LARGE_LINES = 5
# With more marks than this, small objects get only their short captions.
_CROWD = 20


@dataclass(frozen=True)
class Mark:
    """A box with its points and captions, in pixels of the picture that it is painted on."""

    box: Rectangle
    colour: Colour
    captions: Sequence[Sequence[str]]
    """Each is a label's rows, the fullest first. The first that finds room is painted."""
    points: Sequence[tuple[float, float]] = ()
    is_outlined: bool = True
    is_rotated: bool = False
    """The points are then the corners of the outline, and the box lies around them."""


def colour_of(number: int) -> Colour:
    hue = (0.14 + number * _GOLDEN_RATIO) % 1
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.55, 1))


def load_font(file: FilePath | None, size: int) -> Font:
    return _font(None if file is None else os.fspath(file), size)


@functools.lru_cache(maxsize=64)
def _font(file: str | None, size: int) -> Font:
    if file is None:
        return ImageFont.load_default(size)
    try:
        return ImageFont.truetype(file, size)
    except OSError as error:
        raise CloseupError(f"{file} is not a TrueType or OpenType font that opens.") from error


def paint(
    picture: Image.Image,
    marks: Sequence[Mark],
    font_file: FilePath | None = None,
    keep_clear: Sequence[Rectangle] = (),
) -> None:
    """Paints the marks. Earlier ones place their labels first, and the last may get none."""
    # Text grows with the picture, but must still fit a panorama's height.
    largest = max(_SMALLEST_TEXT, round(min(max(picture.size) / 48, min(picture.size) / 8)))
    smallest = max(_SMALLEST_TEXT, round(largest * 0.55))
    # A font that doesn't open is an error even when nothing was found.
    load_font(font_file, largest)
    draw = ImageDraw.Draw(picture)

    sizes = [largest if _side(each.box) >= _LARGE_LINES * largest else smallest for each in marks]
    outlines = [_around(each.box, _line(size)) for each, size in zip(marks, sizes, strict=True)]
    dots: list[Rectangle] = []
    for mark, size, outline in reversed(list(zip(marks, sizes, outlines, strict=True))):
        if mark.is_rotated:
            # On to the second corner, so that the first gets a joint too.
            draw.line([*mark.points, *mark.points[:2]], mark.colour, _line(size), "curve")
            continue
        if mark.is_outlined:
            _outline(draw, outline, mark.colour, _line(size), picture.size)
        radius = min(max(_side(mark.box) / 30, 1.5), largest / 4)
        for x, y in mark.points:
            dots.append((x - radius, y - radius, x + radius, y + radius))
            draw.ellipse(dots[-1], mark.colour, "black" if radius >= 3 else None)

    placer = LabelPlacer(picture.size, outlines, [*dots, *keep_clear], largest)
    labels = []
    for mark, size, outline in zip(marks, sizes, outlines, strict=True):
        is_brief = (
            len(marks) > _CROWD
            and _side(mark.box) < _LARGE_LINES * largest
            and len(mark.captions) > 1
        )
        captions = mark.captions[1:] if is_brief else mark.captions
        # The corners of the box around a rotated one may be far from it.
        anchor = _top_corner(mark) if mark.is_rotated else outline
        for label in _labels(captions, sorted({size, smallest}, reverse=True), font_file):
            if place := placer.take(anchor, label.width, label.height):
                _join(draw, place, anchor, mark.colour, _line(smallest))
                labels.append((label, place, mark.colour))
                break
    # Last, so that no line crosses a label.
    for label, place, colour in labels:
        label.paint(draw, place, colour)


class _Label:
    def __init__(self, rows: Sequence[str], size: int, font: Font) -> None:
        self._rows = [
            piece
            for row in rows
            for piece in textwrap.wrap(" ".join(row.split()), _LETTERS_IN_A_ROW, max_lines=3)
        ]
        self._font, self._margin, self._pitch = font, round(size / 4), round(size * 1.2)
        self.width = math.ceil(max(map(font.getlength, self._rows))) + 2 * self._margin
        self.height = len(self._rows) * self._pitch + self._margin

    def paint(self, draw: ImageDraw.ImageDraw, place: Rectangle, colour: Colour) -> None:
        left, top, right, bottom = place
        draw.rectangle((left, top, right - 1, bottom - 1), colour)
        for number, row in enumerate(self._rows):
            middle = top + self._margin // 2 + round((number + 0.5) * self._pitch)
            draw.text((left + self._margin, middle), row, "black", self._font, anchor="lm")


def _labels(
    captions: Sequence[Sequence[str]], sizes: list[int], font_file: FilePath | None
) -> Iterator[_Label]:
    for rows in captions:
        if "".join(rows).strip():
            yield from (_Label(rows, size, load_font(font_file, size)) for size in sizes)


def _top_corner(mark: Mark) -> Rectangle:
    x, y = _nearest(mark.box, min(mark.points, key=lambda point: point[::-1]))
    return x, y, x, y


def _side(box: Rectangle) -> float:
    return math.sqrt(abs((box[2] - box[0]) * (box[3] - box[1])))


def _line(text_size: int) -> int:
    return max(1, round(text_size / 7))


def _around(box: Rectangle, line: int) -> Rectangle:
    """The outline lies outside the box, so that it leaves a tiny object visible."""
    x1, y1, x2, y2 = map(round, box)
    return x1 - line, y1 - line, x2 + line, y2 + line


def _outline(
    draw: ImageDraw.ImageDraw, box: Rectangle, colour: Colour, line: int, size_wh: tuple[int, int]
) -> None:
    """Draws a box's outline, which moves inside at the picture's edge."""
    x1, y1 = max(box[0], 0), max(box[1], 0)
    x2, y2 = min(box[2], size_wh[0]) - 1, min(box[3], size_wh[1]) - 1
    if x1 <= x2 and y1 <= y2:
        draw.rectangle((x1, y1, x2, y2), outline=colour, width=line)


def _join(
    draw: ImageDraw.ImageDraw, place: Rectangle, box: Rectangle, colour: Colour, line: int
) -> None:
    """A line from a box to a label that stands off from it."""
    end = _nearest(box, ((place[0] + place[2]) / 2, (place[1] + place[3]) / 2))
    start = _nearest(place, end)
    if start != end:
        draw.line([start, end], colour, line)


def _nearest(box: Rectangle, point: tuple[float, float]) -> tuple[float, float]:
    return min(max(point[0], box[0]), box[2]), min(max(point[1], box[1]), box[3])
