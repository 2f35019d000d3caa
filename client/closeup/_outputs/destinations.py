"""The places that a job writes to. An error names the user's own path."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

import filelock

from closeup import CloseupError


class DestinationError(CloseupError):
    """A place can't be written to, so no further result could be either."""


@contextmanager
def writing(place: Path) -> Iterator[None]:
    """Turns the system's errors into one that names the place."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DestinationError(f"Can't write to {place}: {error.strerror or error}.") from error


@contextmanager
def writing_one_of_many(folder: Path) -> Iterator[None]:
    """As `writing` for a full or read-only disk. Other errors may be one file's, and pass."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            raise
        with writing(folder):
            raise


def check(folder: Path) -> None:
    """Raises unless a folder will take files. It does not make the folder."""
    with writing(folder):
        nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        tempfile.TemporaryFile(dir=nearest).close()


def make(folder: Path) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def locked(results: Path, flag: str = "--out") -> Iterator[None]:
    """Keeps a second run off a file. The system drops the lock when a run is killed."""
    real = Path(os.path.realpath(results))
    path = real.with_name(f".{real.name}.lock")
    lock = filelock.FileLock(path, blocking=False)
    with writing(results):
        if not os.path.lexists(results.parent):
            results.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=real.parent).close()
        try:
            lock.acquire()
        except filelock.Timeout:
            message = f"Another run is writing to {results}. Wait for it, or give another {flag}."
            raise CloseupError(message) from None
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


def append(file: FileIO, content: bytes) -> None:
    """Writes with no buffer, which would try a failed write again when the file is closed."""
    while content:
        content = content[file.write(content) :]


def encoded(text: str) -> bytes:
    """UTF-8, with escapes for the bytes of a name that aren't text."""
    return text.encode(errors="backslashreplace")
