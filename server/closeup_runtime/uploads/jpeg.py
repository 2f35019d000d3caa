"""What lies behind a JPEG's header, which Pillow doesn't look at until it decodes."""

import re

_START_OF_SCAN, END = b"\xff\xda", b"\xff\xd9"
# Encoders write about ten. Each is a pass over the whole photo, however few bytes it has, so a
# small file with thousands would hold the decoder for minutes.
MOST_SCANS = 100
_MOST_SEGMENTS = 10_000
# Not padding, an escaped 0xFF, or one of the markers that have no length.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")


def has_too_many_scans(file: bytes) -> bool:
    found = markers(file)
    # Those two bytes also occur in metadata and in an appended video, so counting them in the
    # whole file is the last resort.
    searched = file if len(found) == _MOST_SEGMENTS else found
    return searched.count(_START_OF_SCAN) > MOST_SCANS


def markers(file: bytes) -> list[bytes]:
    """Of the first picture's segments, up to its end."""
    found: list[bytes] = []
    position = 0
    while len(found) < _MOST_SEGMENTS and (marker := _MARKER.search(file, position)):
        found.append(marker[0])
        if marker[0] == END:
            break
        position = marker.end() + int.from_bytes(file[marker.end() : marker.end() + 2], "big")
    return found
