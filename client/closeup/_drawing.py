"""Draws a result on its photo, and cuts its objects out."""

import colorsys
import io
import os

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from closeup._address import FilePath
from closeup._errors import CloseupError
from closeup._images import picture_of, rgb_pixels
from closeup._objects import Classification, DetectedObject
from closeup._types import Array, ImageSource

Rectangle = tuple[float, float, float, float]
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Successive classes get hues that lie far apart.
_GOLDEN_RATIO = 0.618034
_SMALLEST_TEXT = 12
_PREVIEW_SIDES = (320, 960)


def annotate(
    image: ImageSource,
    objects: list[DetectedObject],
    size_wh: tuple[int, int],
    font_file: FilePath | None,
    rgb: bool,
) -> Array | Image.Image:
    picture = picture_of(image, rgb).copy()
    _draw(picture, objects, size_wh, font_file)
    if not isinstance(image, np.ndarray):
        return picture
    # Swapping the channels of RGB makes BGR.
    return rgb_pixels(np.asarray(picture), rgb)


def preview(
    image: ImageSource, objects: list[DetectedObject], size_wh: tuple[int, int]
) -> bytes | None:
    """A JPEG of a size that suits a notebook. None if the photo is gone."""
    try:
        picture = picture_of(image)
    except (CloseupError, OSError):
        return None
    least, most = _PREVIEW_SIDES
    scale = min(max(max(picture.size), least), most) / max(picture.size)
    width, height = (max(round(side * scale), 1) for side in picture.size)
    picture = picture.resize((width, height))
    _draw(picture, objects, size_wh, None)
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90)
    return file.getvalue()


def cut(
    image: ImageSource, corners: list[tuple[int, int, int, int]], size_wh: tuple[int, int]
) -> list[Array] | list[Image.Image]:
    pixels = image if isinstance(image, np.ndarray) else picture_of(image)
    given = pixels.shape[1::-1] if isinstance(pixels, np.ndarray) else pixels.size
    if given != size_wh:
        raise ValueError(f"The result is for a width and height of {size_wh}, not {given}.")
    if isinstance(pixels, np.ndarray):
        return [pixels[y1:y2, x1:x2] for x1, y1, x2, y2 in corners]
    return [pixels.crop(each) for each in corners]


def load_font(file: FilePath | None, size: int) -> Font:
    if file is None:
        return ImageFont.load_default(size)
    try:
        return ImageFont.truetype(os.fspath(file), size)
    except OSError as error:
        raise CloseupError(f"{file} is not a TrueType or OpenType font that opens.") from error


def _draw(
    picture: Image.Image,
    objects: list[DetectedObject],
    size_wh: tuple[int, int],
    font_file: FilePath | None,
) -> None:
    draw = ImageDraw.Draw(picture)
    # It grows with the picture, but must still fit a panorama's height.
    size = max(_SMALLEST_TEXT, round(min(max(picture.size) / 40, min(picture.size) / 8)))
    font, line = load_font(font_file, size), max(2, size // 6)
    across, down = picture.width / size_wh[0], picture.height / size_wh[1]
    boxes = [
        (x1 * across, y1 * down, x2 * across, y2 * down)
        for x1, y1, x2, y2 in (each.box for each in objects)
    ]

    for each, box in zip(objects, boxes, strict=True):
        draw.rectangle(box, outline=_colour(each), width=line)
    tags: list[Rectangle] = []
    for each, box in zip(objects, boxes, strict=True):
        if rows := _wrapped(_caption(each), font, picture.width - 2 * line):
            width = max(map(font.getlength, rows)) + 2 * line
            tag = _place(box, width, len(rows) * (size + line) + line, picture.size, tags)
            tags.append(tag)
            draw.rectangle(tag, fill=_colour(each))
            for number, row in enumerate(rows):
                middle = tag[1] + line + size / 2 + number * (size + line)
                draw.text((tag[0] + line, middle), row, "black", font, anchor="lm")


def _caption(found: DetectedObject) -> str:
    best: list[DetectedObject | Classification] = [found] if found.label else []
    best += [ranked[0] for ranked in found.classifications.values() if ranked]
    return " | ".join(f"{each.label} {each.score:.2f}" for each in best)


def _wrapped(text: str, font: Font, width: float) -> list[str]:
    rows: list[str] = []
    for word in text.split():
        if rows and font.getlength(f"{rows[-1]} {word}") <= width:
            rows[-1] += f" {word}"
        else:
            rows.append(word)
    return rows


def _colour(found: DetectedObject) -> tuple[int, ...]:
    hue = (0.14 + found.class_id * _GOLDEN_RATIO) % 1
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.55, 1))


def _place(
    box: Rectangle, width: float, height: float, canvas: tuple[int, int], taken: list[Rectangle]
) -> Rectangle:
    """Above the box, or the first spot below that which is on the picture and free."""
    left = max(min(box[0], canvas[0] - width), 0)
    first = max(min(box[1], canvas[1]) - height, 0)
    tops = (first + step * height for step in range(4))
    spots = [(left, top, left + width, top + height) for top in tops]
    free = (s for s in spots if s[3] <= canvas[1] and not any(_overlap(s, t) for t in taken))
    return next(free, spots[0])


def _overlap(a: Rectangle, b: Rectangle) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
