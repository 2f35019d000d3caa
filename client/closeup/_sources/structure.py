"""Whether a video file's outer structure is whole. FFmpeg takes a break in it for the end."""

import struct
from pathlib import Path
from typing import BinaryIO

_SEGMENT, _CLUSTER = 0x18538067, 0x1F43B675
# With and without time codes or error correction.
_TS_PACKET_BYTES = (188, 192, 204)


def is_broken(path: Path, format_name: str) -> bool:
    check = {"mov": _mp4_is_whole, "matroska": _matroska_is_whole, "mpegts": _ts_is_whole}
    # A pipe can be read only once.
    if format_name not in check or not path.is_file():
        return False
    with path.open("rb") as file:
        return not check[format_name](file, path.stat().st_size)


def _mp4_is_whole(file: BinaryIO, size: int) -> bool:
    """Whether its fragments are. Any other MP4 has an index, and may end in a camera's data."""
    start, is_fragmented = 0, False
    while start < size:
        file.seek(start)
        length, kind, large = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        if kind == b"mfra" or (kind == b"mdat" and length == 0):
            return True
        is_fragmented |= kind == b"moof"
        if (length := large if length == 1 else length) < 8:
            break
        start += length
    return start == size or not is_fragmented


def _matroska_is_whole(file: BinaryIO, size: int) -> bool:
    """Whether every element begins where the one before it ends."""
    end = size
    while file.tell() < end:
        (kind, kind_bytes), (length, length_bytes) = _ebml_number(file), _ebml_number(file)
        if not 0 < kind_bytes <= 4 or not length_bytes:
            return False
        marker = 1 << 7 * length_bytes
        length -= marker
        if kind == _SEGMENT and 0 < length < marker - 1:
            end = min(end, file.tell() + length)
        # A live recording leaves the lengths of these two open, so they are entered.
        if kind not in (_SEGMENT, _CLUSTER):
            if file.tell() + length > end:
                return False
            file.seek(length, 1)
    return True


def _ebml_number(file: BinaryIO) -> tuple[int, int]:
    """A number with its length marker, and its length in bytes, which is 0 if it is invalid."""
    first = file.read(1)
    length = 9 - int.from_bytes(first).bit_length()
    content = first + file.read(length - 1)
    return int.from_bytes(content), length if len(content) == length <= 8 else 0


def _ts_is_whole(file: BinaryIO, size: int) -> bool:
    """Whether it ends with a whole packet. It may begin anywhere."""
    file.seek(max(size - 1024, 0))
    end = file.read()
    return any(
        end[-length + 4 * (length == 192) :: -length][:3] == b"GGG" for length in _TS_PACKET_BYTES
    )
