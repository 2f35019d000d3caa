"""Triton's process, and those of its Python models."""

import ctypes
import fcntl
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from closeup_runtime.flags import FOLDER_VARIABLE
from closeup_runtime.supervisor.run_folder import remove_shared_memory
from closeup_runtime.supervisor.target import SupervisorError, Target

_PR_SET_CHILD_SUBREAPER = 36
# Beyond its own limit, since it can hang on its way out.
_EXIT_SECONDS = 3
_USUAL_STALL_SECONDS = 15
# Triton collects a process that it has ended itself well within this time.
_UNNOTICED_SECONDS = 2
_INSTANCE = re.compile(r"(\w+)_\d+_\d+")


class TritonProcess:
    def __init__(self, target: Target, run_folder: Path) -> None:
        # Orphaned model processes become our children, so that we can wait for them.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
        regions = f"--backend-config=python,shm-region-prefix-name={run_folder.name}_"
        their_end, self._lifeline = os.pipe()
        try:
            self._process = subprocess.Popen(
                [*target.command, regions],
                env={**os.environ, FOLDER_VARIABLE: str(run_folder)},
                stdin=their_end,
                stdout=sys.stderr,
                process_group=0,
            )
            _kill_when_closed(their_end, group=self._process.pid)
        except OSError as error:
            raise SupervisorError(f"Can't run {target.command[0]}: {error.strerror}.") from error
        finally:
            os.close(their_end)
        self._target, self._run_folder = target, run_folder
        self._names = {self._process.pid: "Triton"}
        self._loading: dict[int, str] = {}
        self._looked = 0.0
        self._dead_since: dict[int, float] = {}
        self._stopped_since: dict[int, float] = {}
        # This is surer than a stall, but a profiler stops a process too.
        stalls = (each.settings["limits"]["stall_seconds"] for each in target.cascades)
        self._most_stopped_seconds = max(stalls, default=_USUAL_STALL_SECONDS) / 2

    def fault_in_loading(self, now: float) -> str | None:
        """While models load, their processes may come and go."""
        if now < self._looked + _UNNOTICED_SECONDS / 4:
            return None
        self._looked = now
        for pid, state, name in self._children():
            if state != "Z":
                self._loading[pid] = name
            elif now - self._dead_since.setdefault(pid, now) > _UNNOTICED_SECONDS:
                return f"{self._loading.get(pid, name)} died"
        return None

    def find_models(self) -> None:
        """Once they have all loaded."""
        self._names |= {pid: name for pid, _, name in self._children()}

    def fault(self, now: float) -> str | None:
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
        os.close(self._lifeline)
        remove_shared_memory(self._run_folder)
        # Triton can't listen where a socket's file is left.
        if self._target.http.socket_file:
            self._target.http.socket_file.unlink(missing_ok=True)

    def _children(self) -> Iterator[tuple[int, str, str]]:
        """The id, the state and a name for each of Triton's."""
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                state, parent, *_ = _status(int(folder.name))
                if int(parent) == self._process.pid:
                    arguments = (folder / "cmdline").read_text(errors="replace").split("\0")
                    model = next(filter(None, map(_INSTANCE.fullmatch, arguments)), None)
                    name = f"The process of {model[1]}" if model else "A model's process"
                    yield int(folder.name), state, name


def _kill_when_closed(pipe: int, group: int) -> None:
    """Has the kernel kill the group when the pipe's other end closes, as it does when we die.

    PR_SET_PDEATHSIG would reach Triton alone, and its models' processes would live on.
    """
    fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
    with suppress(ProcessLookupError):
        fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


def _status(pid: int) -> list[str]:
    """The state, the parent's id, and more. The name before them may hold spaces and brackets."""
    return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
