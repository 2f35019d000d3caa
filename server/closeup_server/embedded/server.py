"""Starts Triton on a repository, waits until the whole cascade answers, and stops it."""

import os
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Self

from tritonclient.utils import InferenceServerException

from closeup_server import folders
from closeup_server.embedded import diagnosis, dry_run, guardian, host, launch
from closeup_server.embedded.ports import LOOPBACK, Ports, claim
from closeup_server.errors import StartError

_START_SECONDS = 600
_POLL_SECONDS = 0.1


class EmbeddedServer:
    """A context manager. Inside it, the model `model` is warm and answers at both URLs."""

    def __init__(self, repository: Path, model: str, ports: Ports | None = None) -> None:
        host.check_platform()
        self.ports = claim(ports or Ports())
        self.grpc_url = f"grpc://{LOOPBACK}:{self.ports.grpc}"
        self.http_url = f"http://{LOOPBACK}:{self.ports.http}"
        self.model = model
        self._repository = repository

    def __enter__(self) -> Self:
        environment = launch.environment()
        self._workspace = launch.make_workspace(self._repository)
        self.log_path = self._workspace / "triton.log"
        # Kept open, so that it can still be read once the guardian has removed the workspace.
        self._log = self.log_path.open("a+", errors="replace")
        arguments = [str(os.getpid()), str(self._workspace)]
        arguments += launch.command(self._workspace, self.ports)
        self._guardian = subprocess.Popen(
            [sys.executable, "-I", guardian.__file__, *arguments],
            env=environment,
            # Triton's Python imports from here first, and the user's folder may hold a model.py.
            cwd=self._workspace,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            # Ctrl-C goes to us alone, and we decide when Triton stops.
            start_new_session=True,
        )
        try:
            self._wait_until_listening()
            self._dry_run()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_exception: object) -> None:
        self._guardian.terminate()
        self._guardian.wait()
        # Already done, unless the guardian itself was killed.
        guardian.remove_leftovers(self._workspace)
        self._log.close()

    def wait(self) -> None:
        """Blocks while Triton runs. It never stops by itself unless something is wrong."""
        self._guardian.wait()
        raise self._failure("Triton stopped unexpectedly. Check that memory has not run out.")

    def _wait_until_listening(self) -> None:
        """Triton opens its ports only once every model has loaded and run its model_warmup."""
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_listening():
            if self._guardian.poll() is not None:
                raise self._failure(diagnosis.explain(self._read_log()))
            if time.monotonic() > deadline:
                raise self._failure(f"Triton was not ready after {_START_SECONDS} seconds.")
            time.sleep(_POLL_SECONDS)

    def _is_listening(self) -> bool:
        # Metrics start last, and Triton logs that before it knows whether it got the port.
        if "Started Metrics Service" not in self._read_log():
            return False
        with closing(HTTPConnection(LOOPBACK, self.ports.metrics, timeout=2)) as connection:
            try:
                connection.request("GET", "/metrics")
                return b"nv_inference" in connection.getresponse().read()
            except (OSError, HTTPException):
                return False

    def _dry_run(self) -> None:
        try:
            dry_run.run(f"{LOOPBACK}:{self.ports.grpc}", self._repository, self.model)
        except InferenceServerException as error:
            message = f"The cascade loaded, but a trial request failed: {error.message()}"
            raise self._failure(message) from error

    def _read_log(self) -> str:
        self._log.seek(0)
        return self._log.read()

    def _failure(self, message: str) -> StartError:
        saved = folders.cache() / "triton.log"
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(self._read_log())
        return StartError(f"{message}\nTriton's log is in {saved}")
