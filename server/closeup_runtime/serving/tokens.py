"""A count that several processes share, for the instances of one public model."""

import fcntl
import random
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_POLL_SECONDS = 0.005


class Tokens:
    """Each is a lock on one byte of a file, so a process that dies gives its own back."""

    def __init__(self, path: Path, count: int) -> None:
        self._path, self._count = path, count

    @contextmanager
    def taken(self, count: int, check: Callable[[], None]) -> Iterator[None]:
        """Whoever asks for more than there are gets them all. `check` may raise to end the wait."""
        wanted, held = min(count, self._count), set[int]()
        with self._path.open("ab", buffering=0) as file:
            # One collects at a time, or two could each wait for the other's half.
            fcntl.flock(file, fcntl.LOCK_EX)
            while not self._collect(file, wanted, held):
                check()
                time.sleep(_POLL_SECONDS)
            fcntl.flock(file, fcntl.LOCK_UN)
            yield

    def _collect(self, file: BinaryIO, wanted: int, held: set[int]) -> bool:
        first = random.randrange(self._count or 1)
        for token in (*range(first, self._count), *range(first)):
            if len(held) == wanted:
                break
            # This kind of lock belongs to one opening of the file, so it holds between threads too.
            with suppress(BlockingIOError):
                lock = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, token, 1, 0)
                fcntl.fcntl(file, fcntl.F_OFD_SETLK, lock)
                held.add(token)
        return len(held) == wanted
