"""The picture in a file, by Pillow: what the server sees, and what the SDK draws on.

It changes nothing global in Pillow, since it also runs in the caller's process.
"""

import io
import random
import zlib
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from closeup_runtime.uploads import jpeg, layouts, levels, signatures

Formats = tuple[str, ...] | None

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_HOLD_AN_ORIENTATION = ("exif", "xmp", "Raw profile type exif", "XML:com.adobe.xmp")
_UNSIGNED, _ZERO_IS_WHITE = (1,), 0
# With every restart marker, since a decoder that waits for one skips all else.
_NOISE = b"".join(
    random.Random(n).randbytes(256).replace(b"\xff", b"") + bytes([0xFF, 0xD0 + n % 8])
    for n in range(9)
)


def identify(stream: io.BytesIO, formats: Formats) -> ImageFile.ImageFile:
    """Reads the header. `formats` are Pillow's own to try, or None for all; HEIC comes besides."""
    start = stream.getvalue()[: signatures.LENGTH]
    try:
        return Image.open(stream, formats=formats)
    except UnidentifiedImageError:
        # The SDK alone lacks pi-heif: a HEIC file can then be sent, but not drawn on.
        with suppress(ImportError):
            if signatures.format_of(start) == "HEIF":
                from pi_heif import HeifImageFile

                stream.seek(0)
                image: ImageFile.ImageFile = HeifImageFile(stream)
                return image
        raise


def decode(file: bytes, formats: Formats = None) -> Image.Image:
    """Upright and RGB. It raises whatever Pillow's readers do."""
    image = identify(io.BytesIO(file), formats)
    if image.format in ("JPEG", "MPO") and jpeg.lacks_its_end(file):
        image = _without_its_end(file)
    # OpenJPEG would fill in what is missing with black.
    if image.format == "JPEG2000" and jpeg.END not in file:
        raise OSError("image file is truncated")
    return upright_rgb(image, file)


def upright_rgb(image: Image.Image, file: bytes | None = None) -> Image.Image:
    """It may be `image` itself. `file` is its source, for the bits that Pillow drops."""
    has_deep_colour = layouts.has_16_bits(image) and image.mode in ("RGB", "RGBA")
    layouts.mend(image)
    image.load()
    turn = _UPRIGHT.get(orientation(image))
    if has_deep_colour:
        image = _deep_colour(image, file)
    elif image.mode == "F" or image.mode.startswith("I"):
        image = _deep_grey(image)
    elif image.mode == "P" and "transparency" in image.info:
        # Pillow warns of going straight to RGB.
        image = image.convert("RGBA")
    image = image if image.mode == "RGB" else image.convert("RGB")
    if turn is not None:
        image = image.transpose(turn)
        image.info = {x: each for x, each in image.info.items() if x not in _HOLD_AN_ORIENTATION}
    return image


def orientation(image: Image.Image) -> int:
    """From 1 to 8. Damaged metadata leaves a photo as it is stored."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:
        return 1
    return value if isinstance(value, int) and value in _UPRIGHT else 1


def _without_its_end(file: bytes) -> ImageFile.ImageFile:
    """Some cameras send no end marker. If pixels are missing too, what follows changes them."""
    # A download that stopped may have left the rest of its file as zeros.
    file = file[: len(file.rstrip(b"\0")) + 8].rstrip(b"\xff")
    image, probe = (
        Image.open(io.BytesIO(file + rest + jpeg.END), formats=["JPEG"]) for rest in (b"", _NOISE)
    )
    with suppress(OSError):
        if jpeg.has_every_scan(file):
            checksum = zlib.crc32(probe.tobytes())
            probe.close()
            if zlib.crc32(image.tobytes()) == checksum:
                return image
    raise OSError("image file is truncated")


def _deep_grey(image: Image.Image) -> Image.Image:
    """Pillow would clip it to 255. Of a deep TIFF it also overlooks two tags."""
    values, tags = np.asarray(image), getattr(image, "tag_v2", {})
    if tags and image.mode == "I" and tags.get(ExifTags.Base.SampleFormat, _UNSIGNED) == _UNSIGNED:
        values = values.view(np.uint32)
    grey = levels.as_bytes(values, levels.own_range(values))
    is_negative = tags.get(ExifTags.Base.PhotometricInterpretation) == _ZERO_IS_WHITE
    return Image.fromarray(~grey if is_negative else grey)


def _deep_colour(upper: Image.Image, file: bytes | None) -> Image.Image:
    """Pillow keeps the upper 8 of 16 bits, which is too few of a 12-bit camera's."""
    values = np.asarray(upper)[..., :3].astype(np.uint16) << 8
    if levels.own_range(values) is None and values.min() < values.max():
        return upper
    if file is not None:
        lower = Image.open(io.BytesIO(file), formats=["PNG", "TIFF"])
        layouts.mend(lower)
        layouts.choose_lower_bytes(lower)
        values |= np.asarray(lower)[..., :3]
    return Image.fromarray(levels.as_bytes(values, levels.own_range(values)))
