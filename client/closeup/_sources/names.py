"""What kind of source a name means, and how it is shown."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from closeup._sources.masking import masked

_URL = re.compile(r"(?!file:)[a-z][a-z0-9+]+://", re.IGNORECASE)
_FILE_URL = re.compile(r"file:(//(localhost)?(?=/)|//)?", re.IGNORECASE)
_RAW_PASSWORD = re.compile(r"[\w+]+://[^/]*:.*[/?#].*@")


def is_url(source: str) -> bool:
    """Whether it is read over a network."""
    return bool(_URL.match(source))


def is_camera(source: str) -> bool:
    if source.isascii() and source.isdecimal():
        return not os.path.isfile(source)  # noqa: PTH113
    return source.startswith(("/dev/video", "/dev/v4l/"))


def file_of(source: str) -> Path | None:
    """The file that a path or a file: URL names. None for a stream or a camera."""
    if is_url(source) or is_camera(source):
        return None
    if os.path.lexists(source) or not (prefix := _FILE_URL.match(source)):
        return Path(source)
    rest = source[prefix.end() :]
    return Path(rest if os.path.lexists(rest) else unquote(rest))


def has_a_raw_password(source: str) -> bool:
    """Whether a character of the password ends the URL's host before the @."""
    return bool(_RAW_PASSWORD.match(source))


def shown(source: str) -> str:
    """A video source's name for messages and results, with *** for what could be a secret."""
    # What names no file may be a mistyped URL.
    file = file_of(source)
    return source if file and os.path.lexists(file) else masked(source)
