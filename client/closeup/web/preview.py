"""An upload as a JPEG with the server's own upright pixels, bare or with a result drawn on it."""

import asyncio
import io
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from PIL import Image

from closeup import Result
from closeup_runtime.settings import Limits
from closeup_runtime.uploads import pictures
from closeup_runtime.uploads.images import Reader

Made = TypeVar("Made")

LONGEST_SIDE = 4096
TRANSPARENCY_HEADER = "Closeup-Transparency"

_LONGEST_JPEG_SIDE = 65_500
_FORMATS_WITH_ALPHA = ("PNG", "WEBP", "TIFF", "GIF", "AVIF", "BMP", "JPEG2000")


class Preview(NamedTuple):
    jpeg: bytes
    lost_transparency: bool


class Previews:
    """Makes the JPEGs in a thread, one at a time."""

    def __init__(self, limits: Limits) -> None:
        self._reader = Reader(limits)
        # One at a time bounds the memory for pixels, and leaves the other cores to Triton.
        self._turn = asyncio.Lock()

    async def of(self, upload: bytes, full_size: bool) -> Preview:
        def make() -> Preview:
            photo = self._reader.read_header(upload)
            longest = _LONGEST_JPEG_SIDE if full_size else LONGEST_SIDE
            return Preview(_jpeg(self._reader.load(photo), longest), _is_transparent(photo.file))

        return await self._in_turn(make)

    async def drawn(self, upload: bytes, result: Result) -> bytes:
        def make() -> bytes:
            picture = self._reader.load(self._reader.read_header(upload))
            return _jpeg(result.draw(picture), _LONGEST_JPEG_SIDE)

        return await self._in_turn(make)

    async def _in_turn(self, make: Callable[[], Made]) -> Made:
        async with self._turn:
            work = asyncio.create_task(asyncio.to_thread(make))
            try:
                return await asyncio.shield(work)
            finally:
                # A thread can't be cancelled, so it keeps the turn even if its caller has left.
                await asyncio.gather(work, return_exceptions=True)


def _jpeg(picture: Image.Image, longest_side: int) -> bytes:
    picture.thumbnail((longest_side, longest_side))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90)
    return file.getvalue()


def _is_transparent(file: bytes) -> bool:
    """Whether any pixel is. Many screenshots have an alpha channel that hides nothing."""
    try:
        image = pictures.identify(io.BytesIO(file), _FORMATS_WITH_ALPHA)
        if not image.has_transparency_data:
            return False
        with_alpha = image if "A" in image.getbands() else image.convert("RGBA")
        return any(with_alpha.getchannel("A").histogram()[:255])
    except (OSError, ValueError):
        return False
