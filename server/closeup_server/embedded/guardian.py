"""Runs the embedded server's supervisor and HTTP guard, and cleans up however Closeup ends.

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

from closeup_runtime.supervisor.loop import Supervisor
from closeup_runtime.supervisor.target import SupervisorError, Target
from closeup_server.embedded import leftovers
from closeup_server.embedded.http_guard.thread import guarding
from closeup_server.embedded.leftovers import run_folder

LOG = "triton.log"
# Starts the last line, if the supervisor gives up.
FAILED = "failed: "
_MOST_LOG_BYTES = 32 << 20


def triton_socket(workspace: Path) -> Path:
    """Where Triton speaks HTTP. No browser reaches a Unix socket, and no other user its folder."""
    return run_folder(workspace) / "http"


def rotate(log: Path, most_bytes: int = _MOST_LOG_BYTES) -> None:
    """Every refusal adds a line. Triton holds the file open, and appends."""
    with suppress(OSError):
        if log.stat().st_size > most_bytes:
            try:
                shutil.copyfile(log, log.with_suffix(".log.1"))
            finally:
                os.truncate(log, 0)


def guard(parent: int, workspace: Path, command: list[str]) -> int:
    # A restart needs these files, and systemd's cleaner of /tmp leaves a locked folder alone.
    fcntl.flock(os.open(workspace, os.O_RDONLY), fcntl.LOCK_SH)
    # The models' processes inherit this. One that wakes then lets the running one finish its turn,
    # with warm caches, which gains 3% when the cores are full.
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        for folder in (workspace, run_folder(workspace)):
            leftovers.mark(folder)
        _supervise(parent, workspace, command)
    except (SupervisorError, OSError) as error:
        _say(f"{FAILED}{error}")
        return 1
    finally:
        leftovers.remove(workspace)
    return 0


def _supervise(parent: int, workspace: Path, command: list[str]) -> None:
    private = triton_socket(workspace)
    with guarding(Target.of(command), private, _log) as http_guard:

        def is_wanted() -> bool:
            rotate(workspace / LOG)
            if not http_guard.is_alive():
                raise SupervisorError("The guard of the HTTP port has failed.")
            return os.getppid() == parent

        # Of two equal flags, Triton takes the last.
        target = Target.of([*command, f"--http-address=unix:{private}"])
        Supervisor(target, run_folder(workspace), _say, is_wanted).run()


def _say(line: str) -> None:
    with suppress(OSError):
        print(line, flush=True)
    _log(line)


def _log(line: str) -> None:
    with suppress(OSError):
        sys.stderr.write(f"closeup: {line}\n")


if __name__ == "__main__":
    sys.exit(guard(int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
