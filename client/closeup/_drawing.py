"""Draws a result on its photo."""

import colorsys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from closeup._results import Classification, DetectedObject, Result

Rectangle = tuple[float, float, float, float]

# Successive classes get hues that lie far apart.
_GOLDEN_RATIO = 0.618034


def annotate(photo: Path, result: Result) -> Image.Image:
    picture = upright_rgb(photo)
    draw = ImageDraw.Draw(picture)
    text_size = max(12, round(max(picture.size) / 40))
    font = ImageFont.load_default(text_size)
    line = max(2, text_size // 6)

    for each in result.objects:
        draw.rectangle(each.box, outline=_colour(each), width=line)
    tags: list[Rectangle] = []
    for each in result.objects:
        caption = _caption(each)
        width = draw.textlength(caption, font) + 2 * line
        tag = _place(each.box, width, text_size + 2 * line, picture.size, tags)
        tags.append(tag)
        draw.rectangle(tag, fill=_colour(each))
        draw.text((tag[0] + line, (tag[1] + tag[3]) / 2), caption, "black", font, anchor="lm")
    return picture


def upright_rgb(photo: Path) -> Image.Image:
    """Raises OSError for a file that can't be read."""
    try:
        with Image.open(photo) as opened:
            upright = ImageOps.exif_transpose(opened)
    except (SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise OSError(error) from error
    if upright.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white rather than scale it.
        upright = upright.convert("I").point(lambda value: value / 257)
    return upright.convert("RGB")


def _caption(found: DetectedObject) -> str:
    best: list[DetectedObject | Classification] = [found]
    best += [ranked[0] for ranked in found.classifications.values() if ranked]
    return " | ".join(f"{' '.join(each.label.split())} {each.score:.2f}" for each in best)


def _colour(found: DetectedObject) -> tuple[int, ...]:
    hue = (0.14 + found.class_id * _GOLDEN_RATIO) % 1
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.55, 1))


def _place(
    box: Rectangle, width: float, height: float, canvas: tuple[int, int], taken: list[Rectangle]
) -> Rectangle:
    """Above the box, or the first spot below that which is on the picture and free."""
    left = max(min(box[0], canvas[0] - width), 0)
    first = max(box[1] - height, 0)
    tops = (first + step * height for step in range(4))
    spots = [(left, top, left + width, top + height) for top in tops]
    free = (s for s in spots if s[3] <= canvas[1] and not any(_overlap(s, t) for t in taken))
    return next(free, spots[0])


def _overlap(a: Rectangle, b: Rectangle) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
