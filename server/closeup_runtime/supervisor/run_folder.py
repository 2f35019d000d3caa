"""The folder of one run's flags, and its files in /dev/shm."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from closeup_runtime.flags import DRAINING, Flags
from closeup_runtime.supervisor.health import READY
from closeup_runtime.supervisor.target import SupervisorError

# Under this much, Triton can't even report why its models fail.
_LEAST_SHARED_MEMORY = 16 << 20


@contextmanager
def owned(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        cause = "in use" if isinstance(error, BlockingIOError) else error.strerror
        raise SupervisorError(
            f"Can't take {folder} ({cause}). Set CLOSEUP_RUN_FOLDER to a new folder."
        ) from error
    # A supervisor that was killed has left these.
    remove_shared_memory(folder)
    for flag in (READY, DRAINING):
        Flags(folder).clear(flag)
    try:
        yield
    finally:
        Flags(folder).remove_all()
        os.close(descriptor)


def check_shared_memory() -> None:
    if (free := shutil.disk_usage("/dev/shm").free) < _LEAST_SHARED_MEMORY:
        raise SupervisorError(
            f"/dev/shm has only {free >> 20} MB free. Give it 2 GB (in Docker, --shm-size=2g)."
        )


def remove_shared_memory(folder: Path) -> None:
    """A model's region outlives it when it is killed."""
    for region in Path("/dev/shm").glob(f"{folder.name}_*"):
        with suppress(OSError):
            region.unlink()
