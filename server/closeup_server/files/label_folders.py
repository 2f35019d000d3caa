"""A label as the name of a folder, and back."""

import os
import re
import zlib
from urllib.parse import unquote

_NO_LABEL = "(none)"
# File systems take 255 bytes, and a number and a suffix are still to come.
_LONGEST_NAME = 200
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^[. -]|[. ]$')
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def folder_name(label: str) -> str:
    """One folder on any system. What is unsafe is written as in a URL, so labels stay apart."""
    name = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", label)
    if _DEVICES.match(name) or name == _NO_LABEL:
        name = f"%{ord(name[0]):02X}{name[1:]}"
    if (start := shortened(name)) != name:
        return f"{start}~{zlib.crc32(os.fsencode(name)):08x}"
    return name or _NO_LABEL


def label_of(folder: str) -> str:
    """Undoes `folder_name`. A name that it can't have written, such as "a%20b", stays as it is."""
    label = "" if folder == _NO_LABEL else unquote(folder)
    return label if folder_name(label) == folder else folder


def shortened(name: str) -> str:
    while len(os.fsencode(name)) > _LONGEST_NAME:
        name = name[:-1]
    return name
