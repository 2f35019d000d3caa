"""An upload's wrapping, and a name for what it holds when that is no image."""

import base64
import binascii
import re

_DATA_URL = re.compile(rb"\s*data:[^,]{0,200};base64,", re.IGNORECASE)
_NOT_BASE64 = re.compile(rb"[^\w+/=\s-]")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"

_SEND_THE_FILE = "send the file's content, since the server fetches nothing"
_ENCODE = "save it as a JPEG or PNG file"
# The first match counts. A message never quotes the upload, because it is logged.
_LOOKALIKES = (
    (rb"\s*(<\?xml[^>]*>\s*)?(<!doctype svg|<svg)", f"an SVG drawing; {_ENCODE}"),
    (rb"\s*<(!doctype html|html|head|body|!--)", "an HTML page, such as a failed download leaves"),
    (rb"\s*<[?\w]", "XML or HTML, such as a failed download leaves"),
    (rb"\s*%PDF-", "a PDF document; send its pages as images"),
    (rb"....(ftyp|moov|mdat)|\x1a\x45\xdf\xa3|RIFF....AVI |FLV\x01", "a video; send its frames"),
    (rb"\x00\x00\x01[\xba\xb3]|\x00\x00\x00\x01[\x40\x67]|OggS", "a video; send its frames"),
    (rb"\xff\x0a|\x00\x00\x00\x0cJXL ", f"JPEG XL, which is not read; {_ENCODE}"),
    (rb"8BPS", f"a Photoshop document; {_ENCODE}"),
    (rb"PK\x03\x04|\x1f\x8b", "an archive; send each image in it by itself"),
    (rb"\x93NUMPY", f"a NumPy array; {_ENCODE}, or give it to the Python SDK"),
    (rb"version https://git-lfs", "a Git LFS pointer; run `git lfs pull`"),
    (rb"b['\"]", "the text that Python prints for bytes; use .decode() on the base64, not str()"),
    (rb"\s*[{\[]", "JSON; send the image itself, or its base64"),
    (rb"\s*['\"]?(\w+://|www\.|blob:)", f"a URL; {_SEND_THE_FILE}"),
    (rb"\s*['\"]?(@|~?\.{0,2}/|[a-z]:\\)[^\0\n]{0,255}\s*\Z", f"a path; {_SEND_THE_FILE}"),
    (rb"[^\0\n]{1,255}\.\w{2,5}['\"]?\s*\Z", f"a path; {_SEND_THE_FILE}"),
)


def unwrap(upload: bytes) -> bytes:
    """The file itself, whether it came as it is, as base64 or as a data URL."""
    text = upload.removeprefix(_BYTE_ORDER_MARK)
    if prefix := _DATA_URL.match(text):
        text = text[prefix.end() :]
    # A binary file gives itself away within its header. PNM is the one format that is text.
    if _NOT_BASE64.search(text) or re.match(rb"P[1-6]\s", text):
        return text
    try:
        # This reads both alphabets, skips line breaks and ignores surplus padding.
        return base64.urlsafe_b64decode(text + b"==")
    except binascii.Error:
        # One character too many or too few: it was cut short, which the decoder will find.
        whole = text.translate(None, b" \t\n\r\v\f=")
        return base64.urlsafe_b64decode(whole[: len(whole) // 4 * 4])


def looks_like(*readings: bytes) -> str | None:
    """What the first telling one of these looks like, with what to do instead."""
    starts = (each[:1024].removeprefix(_BYTE_ORDER_MARK) for each in readings)
    found = (
        name
        for start in starts
        for pattern, name in _LOOKALIKES
        if re.match(pattern, start, re.DOTALL | re.IGNORECASE)
    )
    return next(found, None)
