"""Runs the supervisor for the embedded server, and cleans up however Closeup ends.

Usage: python -m closeup_server.embedded.guardian PARENT_PID WORKSPACE COMMAND...

It is a process of its own because a parent that is killed can clean up nothing. Standard output
carries the supervisor's lines to the parent, and standard error is Triton's log.
"""

import fcntl
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from closeup_runtime.flags import Flags
from closeup_runtime.supervisor.loop import Supervisor
from closeup_runtime.supervisor.process import remove_shared_memory
from closeup_runtime.supervisor.target import SupervisorError, Target

LOG = "triton.log"
# Starts the last line, if the supervisor gives up.
FAILED = "failed: "
_MOST_LOG_BYTES = 32 << 20


def run_folder(workspace: Path) -> Path:
    """In memory, so that a full disk can't keep a flag from being set."""
    return Path("/dev/shm", workspace.name)


def remove_leftovers(workspace: Path) -> None:
    remove_shared_memory(run_folder(workspace))
    Flags(run_folder(workspace)).remove_all()
    shutil.rmtree(workspace, ignore_errors=True)


def rotate(log: Path, most_bytes: int = _MOST_LOG_BYTES) -> None:
    """Every refusal adds a line. Triton holds the file open, and appends."""
    with suppress(OSError):
        if log.stat().st_size > most_bytes:
            try:
                shutil.copyfile(log, log.with_suffix(".log.1"))
            finally:
                os.truncate(log, 0)


def guard(parent: int, workspace: Path, command: list[str]) -> int:
    def say(line: str) -> None:
        with suppress(OSError):
            print(line, flush=True)
            print(f"closeup: {line}", file=sys.stderr, flush=True)

    def is_wanted() -> bool:
        rotate(workspace / LOG)
        return os.getppid() == parent

    # A restart needs these files, and systemd's cleaner of /tmp leaves a locked folder alone.
    fcntl.flock(os.open(workspace, os.O_RDONLY), fcntl.LOCK_SH)
    # The models' processes inherit this. One that wakes then lets the running one finish its turn,
    # with warm caches, which gains 3% when the cores are full.
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        Supervisor(Target.of(command), run_folder(workspace), say, is_wanted).run()
    except SupervisorError as error:
        say(f"{FAILED}{error}")
        return 1
    finally:
        remove_leftovers(workspace)
    return 0


if __name__ == "__main__":
    sys.exit(guard(int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
