"""The first bytes of the image formats that the server reads. It needs no decoder."""

import re

# No signature is longer.
LENGTH = 16
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WEBP": rb"RIFF....WEBPVP8[ XL]",
    "TIFF": rb"(II|MM)(\*\0|\0\*)|II\+\0|MM\0\+",
    "GIF": rb"GIF8[79]a",
    "AVIF": rb"....ftypavi[fs]",
    "HEIF": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "JPEG2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  \r\n\x87\n",
    # Their two letters alone start many a text as well.
    "BMP": rb"BM....\0\0\0\0",
    "PPM": rb"P[1-6]\s",
}


def format_of(content: bytes) -> str | None:
    """Pillow's name for the format that `content` starts as, if it starts as an image."""
    names = (name for name, each in _SIGNATURES.items() if re.match(each, content, re.DOTALL))
    return next(names, None)
