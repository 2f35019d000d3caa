"""How a TIFF's or a PNG's samples are stored, where Pillow would read them wrongly.

Until an image is loaded, its tiles name that layout: Pillow's "raw mode".
"""

import re
import sys
from collections.abc import Callable
from typing import Any

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

_DEEP_COLOUR = re.compile(r"(RGB[AX]?|[RGBA]);16([BLN])")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
# libtiff has swapped these already, and Pillow would swap them back.
_NATIVE = {"F;32BF": "F;32NF", "I;32BS": "I;32NS", "I;16BS": "I;16NS"}


class UnreadLayoutError(ValueError):
    """The file is whole, but Pillow would make noise of it."""


def has_16_bits(image: Image.Image) -> bool:
    """Of a TIFF, or of a PNG that is not loaded yet."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return 16 in image.tag_v2.get(Tag.BitsPerSample, ())
    return image.format == "PNG" and any(";16" in each[3] for each in _tiles(image))


def mend(image: Image.Image) -> None:
    if not isinstance(image, TiffImagePlugin.TiffImageFile) or not _tiles(image):
        return
    tags = image.tag_v2
    bits = max(tags.get(Tag.BitsPerSample, [1]))
    if image.use_load_libtiff:
        _change(image, lambda layout: _NATIVE.get(layout, layout))
    elif tags.get(Tag.PlanarConfiguration) != 2:
        return
    elif tags.get(Tag.SamplesPerPixel, 1) == 1:
        # One plane is stored as pixels are.
        tags[Tag.PlanarConfiguration] = 1
        image._setup()
    elif bits == 16 and image.mode in ("RGB", "RGBA"):
        # Pillow takes every plane for one of bytes.
        _change(image, lambda band: f"{band};16{'L' if tags.prefix == b'II' else 'B'}")
    elif bits != 8:
        raise UnreadLayoutError(
            f"a {bits}-bit {image.mode} TIFF that is stored plane by plane is not read; "
            "save it as RGB, or with its channels interleaved"
        )


def choose_lower_bytes(image: Image.Image) -> None:
    """Of 16-bit colour. Where Pillow has no such layout, the upper bytes come again."""

    def swapped(layout: str) -> str:
        deep = _DEEP_COLOUR.fullmatch(layout)
        return f"{deep[1]};16{_OTHER_BYTE[deep[2]]}" if deep else layout

    _change(image, swapped)


def _change(image: Any, changed: Callable[[str], str]) -> None:
    for index, tile in enumerate(image.tile):
        old = tile[3]
        new = (changed(old[0]), *old[1:]) if isinstance(old, tuple) else changed(old)
        # The SDK also runs on Pillow 10, whose tiles are plain tuples.
        image.tile[index] = (*tile[:3], new) if type(tile) is tuple else tile._replace(args=new)


def _tiles(image: Image.Image) -> list[Any]:
    return getattr(image, "tile", None) or []
