"""Triton's process, and those of its Python models."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from closeup_runtime.flags import FOLDER_VARIABLE
from closeup_runtime.supervisor.target import SupervisorError, Target

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# Beyond its own limit, since it can hang on its way out.
_EXIT_SECONDS = 3
_USUAL_STALL_SECONDS = 15
_INSTANCE = re.compile(r"(\w+)_\d+_\d+")


def remove_shared_memory(run_folder: Path) -> None:
    """A model's region outlives it when it is killed."""
    for region in Path("/dev/shm").glob(f"{run_folder.name}_*"):
        region.unlink(missing_ok=True)


class TritonProcess:
    def __init__(self, target: Target, run_folder: Path) -> None:
        prctl = ctypes.CDLL(None).prctl

        def prepare() -> None:
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())

        # Orphaned model processes become our children, so that we can wait for them.
        prctl(_PR_SET_CHILD_SUBREAPER, 1)
        regions = f"--backend-config=python,shm-region-prefix-name={run_folder.name}_"
        try:
            self._process = subprocess.Popen(
                [*target.command, regions],
                env={**os.environ, FOLDER_VARIABLE: str(run_folder)},
                stdout=sys.stderr,
                process_group=0,
                preexec_fn=prepare,
            )
        except OSError as error:
            raise SupervisorError(f"Can't run {target.command[0]}: {error.strerror}.") from error
        self._target, self._run_folder = target, run_folder
        self._names = {self._process.pid: "Triton"}
        self._stopped_since: dict[int, float] = {}
        # This is surer than a stall, but a profiler stops a process too.
        stalls = (each.settings["limits"]["stall_seconds"] for each in target.cascades)
        self._most_stopped_seconds = max(stalls, default=_USUAL_STALL_SECONDS) / 2

    def find_models(self) -> None:
        """Once they have all loaded."""
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if int(_status(int(folder.name))[1]) == self._process.pid:
                    arguments = (folder / "cmdline").read_text(errors="replace").split("\0")
                    model = next(filter(None, map(_INSTANCE.fullmatch, arguments)), None)
                    name = f"The process of {model[1]}" if model else "A model's process"
                    self._names[int(folder.name)] = name

    def fault(self) -> str | None:
        if (status := self._process.poll()) is not None:
            how = signal.Signals(-status).name if status < 0 else f"status {status}"
            return f"Triton ended with {how}"
        for pid, name in self._names.items():
            try:
                state = _status(pid)[0]
            except OSError:
                state = "Z" if self._target.has_fixed_models else "unloaded"
            # Triton's main thread is a zombie for a moment before the process has ended.
            if state == "Z" and pid != self._process.pid:
                return f"{name} died"
            now = time.monotonic()
            if state != "T":
                self._stopped_since.pop(pid, None)
            elif now - self._stopped_since.setdefault(pid, now) > self._most_stopped_seconds:
                return f"{name} is stopped"
        return None

    def stop(self) -> None:
        """Lets Triton send what it has left. It would fail every unfinished cascade."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(self._target.exit_seconds + _EXIT_SECONDS)

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        with suppress(ChildProcessError):
            while True:
                os.waitpid(-self._process.pid, 0)
        remove_shared_memory(self._run_folder)


def _status(pid: int) -> list[str]:
    """The state, the parent's id, and more. The name before them may hold spaces and brackets."""
    return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
