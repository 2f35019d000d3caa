"""Checks on an upload: its header always, its pixels only after something has failed."""

import base64
import binascii
import io
import re

from PIL import Image, UnidentifiedImageError

from closeup_runtime.errors import RequestError, StageError

MAX_PIXELS = 128_000_000

# What DALI decodes, by Pillow's names. The JPEG reader also opens MPO.
_DECODED = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "JPEG2000", "PPM")
_ADVICE = "send a JPEG, PNG, WebP, TIFF or BMP file, or its base64"
_NOT_DECODED = {"GIF": rb"GIF8[79]a", "AVIF": rb"....ftypavi", "HEIC": rb"....ftyp(hei|mif1)"}

_DATA_URL = re.compile(rb"\s*data:[^,]{0,200};base64,", re.IGNORECASE)
_NOT_BASE64 = re.compile(rb"[^\w+/=\s-]")

# MAX_PIXELS takes the place of Pillow's own limit, which is lower.
Image.MAX_IMAGE_PIXELS = None
# Load the readers now rather than during the first request.
Image.init()


def unwrap(upload: bytes) -> bytes:
    """The file itself, whether it came as it is, as base64 or as a data URL."""
    prefix = _DATA_URL.match(upload)
    text = upload[prefix.end() :] if prefix else upload
    # A binary file gives itself away within its header. PNM is the one format that is text.
    if _NOT_BASE64.search(text) or re.match(rb"P[1-6]\s", text):
        return text
    try:
        # This reads both alphabets, skips line breaks and ignores surplus padding.
        return base64.urlsafe_b64decode(text + b"==")
    except binascii.Error:
        return text


def check_header(file: bytes) -> None:
    """Refuses what DALI should never see. It decodes no pixels."""
    if not file:
        raise RequestError("image_empty", "the upload holds no bytes")
    width, height = _open(file).size
    if width * height > MAX_PIXELS:
        raise RequestError(
            "image_too_large", f"{width}x{height} is over {MAX_PIXELS // 10**6} megapixels"
        )


def check_pixels(file: bytes) -> None:
    """Decodes the whole file, to learn whether it is what broke a batch."""
    image = _open(file)
    try:
        image.load()
    except Exception as error:  # Pillow's readers raise many kinds.
        raise _damaged(error) from error


def _open(file: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(file), formats=_DECODED)
    except UnidentifiedImageError:
        for name, signature in _NOT_DECODED.items():
            if re.match(signature, file, re.DOTALL):
                cause = f"{name} files are not supported; {_ADVICE}"
                raise RequestError("image_unsupported", cause) from None
        raise RequestError("image_unrecognised", f"no image header was found; {_ADVICE}") from None
    except Exception as error:
        raise _damaged(error) from error


def _damaged(error: Exception) -> Exception:
    if isinstance(error, MemoryError):
        return StageError("the front door ran out of memory while it read an upload")
    if "truncated" in str(error).lower():
        return RequestError("image_truncated", "the file is cut short; upload it again")
    return RequestError("image_corrupt", "the file's data is damaged")
