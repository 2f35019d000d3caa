"""Tints an object's mask on a picture, and cuts an object out along it."""

import numpy as np
from PIL import Image

from closeup._drawing.marks import Colour
from closeup._masks import touched
from closeup._objects import DetectedObject
from closeup._types import Array

_OPACITY = 110


def tint(picture: Image.Image, found: DetectedObject, colour: Colour) -> None:
    """`picture` may be a scaled copy of the photo. It is touched only inside the object's box."""
    if not found.mask:
        return
    height, width = found.mask.size
    scaled = np.multiply(touched(found.box), (picture.width / width, picture.height / height) * 2)
    left, top, right, bottom = scaled.round().astype(int).tolist()
    if left < right and top < bottom:
        opacity = Image.fromarray(found.mask.to_array(found.box) * np.uint8(_OPACITY))
        opacity = opacity.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
        picture.paste(colour, (left, top), opacity)


def without_background(crop: Array, found: DetectedObject) -> Array:
    """The pixels of an object's box, with alpha as a fourth channel. Without a mask, all opaque."""
    colours = np.atleast_3d(crop)[..., :3]
    opaque = np.iinfo(crop.dtype).max if crop.dtype.kind in "ui" else 1
    pixels = np.full((*crop.shape[:2], 4), opaque, crop.dtype)
    pixels[..., :3] = colours
    if found.mask:
        # Black too, or the background would show in whatever drops the alpha, as the server does.
        pixels[~found.mask.to_array(found.box)] = 0
    return pixels
