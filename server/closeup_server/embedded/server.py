"""Starts Triton on a repository, waits until the whole cascade answers, and stops it."""

import logging
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Self

from closeup_runtime import frame_store
from closeup_runtime.settings import Settings
from closeup_server.embedded import diagnosis, guardian, host, launch, leftovers, python_backend
from closeup_server.embedded.ports import LOOPBACK, Ports, claim
from closeup_server.errors import StartError
from closeup_server.files import folders
from closeup_server.plan.sizing import Device

log = logging.getLogger(__name__)


class EmbeddedServer:
    """A context manager. Inside it, the model `model` is warm and answers at both URLs."""

    def __init__(
        self,
        repository: Path,
        model: str,
        ports: Ports | None = None,
        address: str = LOOPBACK,
        device: Device = "cpu",
    ) -> None:
        host.check_platform()
        self.ports = claim(ports or Ports(), address)
        self.grpc_url = f"grpc://{address}:{self.ports.grpc}"
        self.http_url = f"http://{address}:{self.ports.http}"
        self.metrics_url = f"http://{address}:{self.ports.metrics}/metrics"
        self.model, self.device = model, device
        self._repository, self._address = repository, address

    @property
    def request_seconds(self) -> float:
        """The time that the cascade allows for one request."""
        return Settings.read(self._repository / self.model / "1").limits.request_seconds

    def __enter__(self) -> Self:
        environment = launch.environment(self.device)
        self._workspace = launch.make_workspace(self._repository)
        python_backend.adjust(self._workspace / "backends/python")
        # DALI leaves the code that it generates there.
        environment["TMPDIR"] = str(self._workspace)
        # On a GPU, DALI would upload the whole frame for each call, and not only the part it needs.
        if self.device == "cpu":
            # With this prefix, the supervisor removes the files as it does Triton's own regions.
            environment[frame_store.VARIABLE] = f"{leftovers.run_folder(self._workspace)}_frames_"
        self.log_path = self._workspace / guardian.LOG
        # Kept open, so that it can still be read once the guardian has removed the workspace.
        self._log = self.log_path.open("a+", errors="replace")
        arguments = [str(os.getpid()), str(self._workspace)]
        arguments += launch.command(self._workspace, self.ports, self._address)
        self._guardian = subprocess.Popen(
            [sys.executable, "-m", guardian.__name__, *arguments],
            env=environment,
            # Triton's Python imports from here first, and the user's folder may hold a model.py.
            cwd=self._workspace,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            # Ctrl-C goes to us alone, and we decide when Triton stops.
            start_new_session=True,
        )
        self.pid = self._guardian.pid
        self._was_ready, self._last_words = False, ""
        self._started, self._ended = threading.Event(), threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            _wait_for(self._started)
            if not self._was_ready:
                raise self._failure()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_exception: object) -> None:
        """Stops at once."""
        self._guardian.send_signal(signal.SIGHUP)
        # Or one that is paused would be waited for without end.
        self._guardian.send_signal(signal.SIGCONT)
        self._guardian.wait()
        # Already done, unless the guardian itself was killed.
        leftovers.remove(self._workspace)
        self._log.close()

    def drain(self) -> None:
        """Takes no more requests, and blocks until the accepted ones are answered."""
        self._guardian.terminate()
        self.wait()

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def wait(self) -> None:
        """Blocks while the server runs, through any restarts. Raises if it has failed."""
        _wait_for(self._ended)
        if self._guardian.wait():
            raise self._failure()

    def _listen(self) -> None:
        assert self._guardian.stdout
        with self._guardian.stdout as lines:
            for line in map(str.strip, lines):
                if line.startswith(guardian.FAILED):
                    self._last_words = line.removeprefix(guardian.FAILED)
                elif self._was_ready:
                    log.warning("%s", "Triton is ready again." if line == "ready" else line)
                else:
                    self._was_ready = line == "ready"
                    self._started.set()
        self._started.set()
        self._ended.set()

    def _failure(self) -> StartError:
        self._log.seek(0)
        text = self._log.read()
        message = (
            self._last_words or "The supervisor was killed. Check that memory has not run out."
        )
        if not self._was_ready and message.endswith("before it was ready."):
            message = diagnosis.explain(text, message)
        saved = folders.cache() / guardian.LOG
        try:
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_text(text)
        except OSError as error:
            return StartError(f"{message}\nTriton's log could not be kept: {error.strerror}.")
        return StartError(f"{message}\nTriton's log is in {saved}")


def _wait_for(event: threading.Event) -> None:
    """Wakes often: a signal may reach any thread, and Python handles it only once this one runs."""
    while not event.wait(0.2):
        pass
