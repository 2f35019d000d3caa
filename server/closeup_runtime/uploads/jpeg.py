"""What lies behind a JPEG's header, which Pillow doesn't look at until it decodes."""

import re
from collections.abc import Iterator
from itertools import product

_START_OF_SCAN, END = b"\xff\xda", b"\xff\xd9"
# Encoders write about ten. Each is a pass over the whole photo, however few bytes it has, so a
# small file with thousands would hold the decoder for minutes.
MOST_SCANS = 100
_MOST_SEGMENTS = 10_000
# Not padding, an escaped 0xFF, or one of the markers that have no length.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_START_OF_FRAME = re.compile(rb"\xff[\xc0-\xc3\xc9-\xcb]")
_PROGRESSIVE = (b"\xff\xc2", b"\xff\xca")
_COEFFICIENTS = range(64)


def has_too_many_scans(file: bytes) -> bool:
    found = markers(file)
    # Those two bytes also occur in metadata and in an appended video, so counting them in the
    # whole file is the last resort.
    searched = file if len(found) == _MOST_SEGMENTS else found
    return searched.count(_START_OF_SCAN) > MOST_SCANS


def lacks_its_end(file: bytes) -> bool:
    found = markers(file)
    return END not in found and len(found) < _MOST_SEGMENTS


def has_every_scan(file: bytes) -> bool:
    """Whether the scans that have begun cover the last bit of each coefficient of each channel."""
    frame, missing = None, set[tuple[int, int]]()
    for marker, start, end in _segments(file):
        if frame is None and _START_OF_FRAME.match(marker):
            # A JPEG has at most four channels.
            frame, missing = marker, set(product(file[start:end][6:18:3], _COEFFICIENTS))
        elif marker == _START_OF_SCAN and start + 6 <= end <= len(file):
            channels, (first, last, bits) = file[start + 1 : end - 3 : 2][:4], file[end - 3 : end]
            if frame not in _PROGRESSIVE:
                missing -= set(product(channels, _COEFFICIENTS))
            elif bits & 0x0F == 0:
                missing -= set(product(channels, _COEFFICIENTS[first : last + 1]))
    return frame is not None and not missing


def markers(file: bytes) -> list[bytes]:
    """Of the first picture's segments, up to its end."""
    return [marker for marker, _, _ in _segments(file)]


def _segments(file: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each marker, with the start and the end of its content."""
    end = 0
    for _ in range(_MOST_SEGMENTS):
        if not (marker := _MARKER.search(file, end)):
            return
        start = marker.end() + 2
        end = marker.end() + int.from_bytes(file[marker.end() : start], "big")
        yield marker[0], start, end
        if marker[0] == END:
            return
