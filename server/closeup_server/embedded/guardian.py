"""Stands between Closeup and Triton, and cleans up however either of them ends.

Usage: guardian.py PARENT_PID WORKSPACE COMMAND...

It is a process of its own because a parent that is killed can clean up nothing, and a Triton that
is killed leaves its models' processes and their shared memory behind.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_WAKING = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD}
_POLL_SECONDS = 0.2


def remove_leftovers(workspace: Path) -> None:
    for region in Path("/dev/shm").glob(f"{workspace.name}_*"):
        region.unlink(missing_ok=True)
    shutil.rmtree(workspace, ignore_errors=True)


def guard(parent: int, workspace: Path, command: list[str]) -> None:
    prctl = ctypes.CDLL(None).prctl

    def prepare_triton() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _WAKING)

    # Orphaned model processes become our children, so that we can wait for them.
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.pthread_sigmask(signal.SIG_BLOCK, _WAKING)
    triton = subprocess.Popen(command, process_group=0, preexec_fn=prepare_triton)
    while os.getppid() == parent and triton.poll() is None:
        received = signal.sigtimedwait(_WAKING, _POLL_SECONDS)
        if received and received.si_signo != signal.SIGCHLD:
            break

    # Triton holds no state worth saving, and its own shutdown fails unfinished cascades anyway.
    with suppress(ProcessLookupError):
        os.killpg(triton.pid, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    remove_leftovers(workspace)


if __name__ == "__main__":
    guard(int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
