"""A server's files in the temporary folder and in /dev/shm, which must not outlive it."""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path

from closeup_runtime.supervisor.run_folder import remove_shared_memory

PREFIX = "closeup-"
SHARED_MEMORY = Path("/dev/shm")
# Locked for as long as the folder's server lives.
_MARK = "closeup-server.lock"


def run_folder(workspace: Path) -> Path:
    """In memory, so that a full disk can't keep a flag from being set."""
    return SHARED_MEMORY / workspace.name


def mark(folder: Path) -> None:
    """Until this process ends. After that, `remove_abandoned` takes the folder."""
    folder.mkdir(mode=0o700, exist_ok=True)
    # It gets its name only once it is locked.
    draft = folder / f"{_MARK}.new"
    fcntl.flock(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), fcntl.LOCK_EX)
    draft.rename(folder / _MARK)


def remove(workspace: Path) -> None:
    for folder in (run_folder(workspace), workspace):
        _remove(folder)


def remove_abandoned(scratch: Path) -> None:
    """What this user's servers have left that were killed with all their processes."""
    for folder in (*SHARED_MEMORY.glob(f"{PREFIX}*"), *scratch.glob(f"{PREFIX}*")):
        with suppress(OSError):
            if not folder.is_symlink() and folder.stat().st_uid == os.geteuid():
                with (folder / _MARK).open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(folder)


def _remove(folder: Path) -> None:
    if folder.parent == SHARED_MEMORY:
        remove_shared_memory(folder)
    shutil.rmtree(folder, ignore_errors=True)
