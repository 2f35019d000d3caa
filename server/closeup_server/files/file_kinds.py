"""What a file holds, by its name and its first bytes."""

import os
import re
from pathlib import Path

from closeup_runtime.uploads import signatures

_SUFFIX = re.compile(r"\.(avif|bmp|gif|hei[cf]|jfif|jp2|jpe?g|mpo|p[bgnp]m|png|tiff?|webp)")
_VIDEO = re.compile(
    b"|".join(
        [
            # MP4 and QuickTime. Sound and Canon's raw photos share the container.
            rb"\0...(ftyp(?!M4[AB] |crx )|moov|mdat|wide)",
            rb"\x1a\x45\xdf\xa3",  # Matroska and WebM
            rb"RIFF....AVI |FLV\x01|\x30\x26\xb2\x75|YUV4MPEG2",
            rb"\0\0\x01[\xba\xb3]|\0\0\0\x01[\x09\x40\x67]",  # MPEG, and bare H.264 and H.265
            rb"(....)?G\x40[\0\x11].{185}(....)?G.{187}(....)?G",  # Transport streams
        ]
    ),
    re.DOTALL,
)
_VIDEO_SUFFIX = re.compile(
    r"\.(3gp|avi|dav|flv|h26[45]|m2?ts|m4v|mkv|mov|mp4|mpe?g|mxf|ogv|webm|wmv)"
)
START_BYTES = 1024


def has_image_suffix(path: Path) -> bool:
    return bool(_SUFFIX.fullmatch(path.suffix.lower()))


def holds_image(path: Path) -> bool:
    """Cameras' raw files start as a TIFF does, and a text may as a PPM does: those don't count."""
    return signatures.format_of(start_of(path)) not in (None, "TIFF", "PPM")


def holds_video(path: Path) -> bool:
    start = start_of(path)
    if signatures.format_of(start):
        # Motion JPEG starts as its first frame does.
        return path.suffix.lower() in (".mjpeg", ".mjpg")
    return starts_as_video(start) or bool(start and _VIDEO_SUFFIX.fullmatch(path.suffix.lower()))


def starts_as_video(start: bytes) -> bool:
    return not signatures.format_of(start) and bool(_VIDEO.match(start))


def start_of(path: Path) -> bytes:
    """Nothing for what can't be read, and for a pipe, which can be read only once."""
    try:
        if not os.path.isfile(path):  # noqa: PTH113
            return b""
        with path.open("rb") as file:
            return file.read(START_BYTES)
    except OSError:
        return b""
