"""Draws a result on its photo, and cuts its objects out."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from closeup._drawing import masks
from closeup._drawing.label_places import Rectangle
from closeup._drawing.marks import Colour, Mark, colour_of, paint
from closeup._errors import CloseupError
from closeup._images import picture_of, rgb_pixels
from closeup._masks import touched
from closeup._objects import DetectedObject
from closeup._types import Array, FilePath, ImageSource

NO_ANSWER = "none of these"

# A pose network also gives the joints that it can't see, with low scores.
_LOWEST_POINT_SCORE = 0.5
# Without its score beside it, a classifier's guess would read as a fact.
_LOWEST_SCORE_ALONE = 0.5
# No class gets white, so a part stands out from the object that it is on.
_PART_COLOUR = (255, 255, 255)
_PREVIEW_SIDES = (320, 960)


def annotate(
    image: ImageSource,
    objects: list[DetectedObject],
    size_wh: tuple[int, int],
    font_file: FilePath | None,
    rgb: bool,
) -> Array | Image.Image:
    picture = picture_of(image, rgb).copy()
    draw_on(picture, objects, size_wh, font_file)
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
    draw_on(picture, objects, size_wh, None)
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90)
    return file.getvalue()


def cut(
    image: ImageSource, objects: list[DetectedObject], size_wh: tuple[int, int], transparent: bool
) -> list[Array] | list[Image.Image]:
    pixels = image if isinstance(image, np.ndarray) else picture_of(image)
    require_size(pixels.shape[1::-1] if isinstance(pixels, np.ndarray) else pixels.size, size_wh)
    if not isinstance(pixels, np.ndarray):
        return [cut_one(pixels, each, transparent) for each in objects]
    views = [pixels[y1:y2, x1:x2] for x1, y1, x2, y2 in (touched(each.box) for each in objects)]
    return list(map(masks.without_background, views, objects)) if transparent else views


def require_size(given_wh: tuple[int, ...], size_wh: tuple[int, int]) -> None:
    if given_wh != size_wh:
        raise ValueError(f"The result is for a width and height of {size_wh}, not {given_wh}.")


def cut_one(picture: Image.Image, found: DetectedObject, transparent: bool) -> Image.Image:
    crop = picture.crop(touched(found.box))
    if transparent:
        return Image.fromarray(masks.without_background(np.asarray(crop), found))
    return crop


def draw_on(
    picture: Image.Image,
    objects: list[DetectedObject],
    size_wh: tuple[int, int],
    font_file: FilePath | None,
    keep_clear: Sequence[Rectangle] = (),
) -> None:
    across, down = picture.width / size_wh[0], picture.height / size_wh[1]

    def mark(found: DetectedObject, name: str, colour: Colour) -> Mark:
        x1, y1, x2, y2 = found.box
        points = [(x * across, y * down) for x, y, p in found.points if p >= _LOWEST_POINT_SCORE]
        return Mark(
            (x1 * across, y1 * down, x2 * across, y2 * down),
            colour,
            list(_captions(found, name)),
            points,
            is_outlined=bool(found.label) or tuple(found.box) != (0, 0, *size_wh),
            is_rotated=found.angle is not None,
        )

    for each in reversed(objects):
        masks.tint(picture, each, colour_of(each.class_id))
    for part in (x for each in objects for found in each.parts.values() for x in found):
        masks.tint(picture, part, _PART_COLOUR)
    # Parts first: they lie inside other boxes, so they have the least room.
    parts = [
        mark(part, name if part.label == name else f"{name}: {part.label}", _PART_COLOUR)
        for each in objects
        for name, found in each.parts.items()
        for part in found
    ]
    wholes = [mark(each, each.label, colour_of(each.class_id)) for each in objects]
    paint(picture, parts + wholes, font_file, keep_clear)


def _captions(found: DetectedObject, title: str) -> Iterator[list[str]]:
    """Yields a label's rows in full, and then only its most telling words."""
    rows = [f"{title} {found.score:.2f}"] if title else []
    names = []
    for name, ranked in found.classifications.items():
        if ranked:
            rows.append(f"{ranked[0].label} {ranked[0].score:.2f}")
            if ranked[0].score >= _LOWEST_SCORE_ALONE or not title:
                names.append(ranked[0].label)
        else:
            rows.append(f"{name}: {NO_ANSWER}" if len(found.classifications) > 1 else NO_ANSWER)
    yield rows
    yield names[:1]
    yield [title]
