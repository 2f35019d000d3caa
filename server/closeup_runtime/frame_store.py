"""Shared memory in which a frame stays, from the model that decodes it to those that sample it.

Triton copies a tensor four times between two Python processes, and the embedded server's DALI
models are such processes. So there the front door lends each frame a place in a file that they
all map. The request parameter FRAME names the place, and the tensor FRAME is then empty.
"""

import functools
import mmap
import os
import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from closeup_runtime.settings import Size
from closeup_runtime.tensors import Array

# The start of the files' paths. Only the embedded server sets it, and only on a CPU.
VARIABLE = "CLOSEUP_FRAME_STORE"
# The file is sparse, so only the places in use take memory.
_FILE_BYTES = 8 << 30
# Anyone can call an inner model, but nobody outside knows a store's token.
_PLACE = re.compile(r"([0-9a-f]{32}):(\d+):(\d+)x(\d+)")


class FrameStore:
    def __init__(self, kept_bytes: int) -> None:
        """The first `kept_bytes` are used again: a new page costs ten times its copy."""
        self._token = secrets.token_hex(16)
        self._file = os.open(_path(self._token), os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.ftruncate(self._file, _FILE_BYTES)
        self._kept = _rounded_up(kept_bytes, mmap.PAGESIZE)
        self._allocated = 0  # From the start of the file.
        self._lent: dict[int, int] = {}
        self._lock = threading.Lock()

    @contextmanager
    def place_for(self, size_hw: Size) -> Iterator[str]:
        """Empty if the file has no room, and the frame must travel as a tensor."""
        height, width = size_hw
        size = 3 * height * width
        # In steps of about a tenth, so that a frame fits where one like it has been.
        length = _rounded_up(size, max(1 << size.bit_length() >> 4, mmap.PAGESIZE))
        with self._lock:
            start = self._first_gap(length)
            stop = self._lent[start] = start + length
        fits = stop <= _FILE_BYTES
        try:
            if fits and stop > self._allocated:
                # A full /dev/shm is an error here. In the process that writes, it would be SIGBUS.
                os.posix_fallocate(self._file, start, length)
                if start <= self._allocated:
                    self._allocated = min(stop, self._kept)
            yield f"{self._token}:{start}:{height}x{width}" if fits else ""
        finally:
            if fits and stop > (first := max(start, self._kept)):
                with suppress(OSError):
                    _mapped(self._token).madvise(mmap.MADV_REMOVE, first, stop - first)
            with self._lock:
                del self._lent[start]

    def close(self) -> None:
        os.close(self._file)
        _path(self._token).unlink(missing_ok=True)

    def _first_gap(self, length: int) -> int:
        free = 0
        for start, stop in sorted(self._lent.items()):
            if start - free >= length:
                break
            free = stop
        return free


def view(place: str) -> Array:
    """The frame at a place, as [height, width, 3]."""
    if not (parts := _PLACE.fullmatch(place)):
        raise ValueError("the parameter FRAME names no place in a frame store")
    start, height, width = map(int, parts.groups()[1:])
    return np.ndarray((height, width, 3), np.uint8, _mapped(parts[1]), start)


@functools.cache
def _mapped(token: str) -> mmap.mmap:
    with _path(token).open("r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def _path(token: str) -> Path:
    return Path(os.environ[VARIABLE] + token)


def _rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step
