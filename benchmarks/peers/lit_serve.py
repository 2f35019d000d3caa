"""The plain loop behind LitServe. Run as a module, it is the server."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from http.client import HTTPConnection
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Annotated

import litserve
from fastapi import Body

from benchmarks.peers.plain import Files, Found, Loop
from benchmarks.turns import Predict
from closeup_server.embedded.ports import LOOPBACK, Ports, claim

_RAW = "application/octet-stream"
_START_SECONDS = 180


@dataclass(frozen=True)
class Setup:
    workers: int
    threads: int
    fast_queue: bool = False


def setups(cores: int) -> list[Setup]:
    """Those worth a trial. Batching requests is not: the detector's file takes one image."""
    return [Setup(cores, 1), Setup(cores, 1, fast_queue=True), Setup(2 * cores, 1), Setup(1, 0)]


class Cascade(litserve.LitAPI):  # type: ignore[misc]
    def __init__(self, files: Files, threads: int) -> None:
        super().__init__()
        self._arguments = files, threads

    def setup(self, _device: str) -> None:
        self._loop = Loop(*self._arguments)

    # The bare file is the body, which spares it base64 and multipart parsing.
    def decode_request(self, request: Annotated[bytes, Body(media_type=_RAW)]) -> bytes:
        return request

    def predict(self, file: bytes) -> list[Found]:
        return self._loop(file)


@contextmanager
def serving(files: Files, setup: Setup) -> Iterator[Predict]:
    port = claim(Ports()).http
    command = [sys.executable, "-m", __name__, json.dumps([asdict(files), asdict(setup), port])]
    idle: SimpleQueue[HTTPConnection] = SimpleQueue()

    def predict(file: bytes) -> list[Found]:
        try:
            connection = idle.get_nowait()
        except Empty:
            connection = HTTPConnection(LOOPBACK, port, timeout=600)
        connection.request("POST", "/predict", file, {"Content-Type": _RAW})
        reply = json.load(connection.getresponse())
        idle.put(connection)
        return [Found(*each) for each in reply]

    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL, process_group=0) as server:
        try:
            _wait_until_healthy(server, port)
            yield predict
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            while not idle.empty():
                idle.get().close()


def _wait_until_healthy(server: "subprocess.Popen[bytes]", port: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), closing(HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
            connection.request("GET", "/health")
            if connection.getresponse().status == 200:
                return
        time.sleep(0.2)
    raise RuntimeError("LitServe did not start.")


def _serve(files: Files, setup: Setup, port: int) -> None:
    server = litserve.LitServer(
        Cascade(files, setup.threads),
        accelerator="cpu",
        workers_per_device=setup.workers,
        fast_queue=setup.fast_queue,
        timeout=False,
    )
    server.run(
        host=LOOPBACK,
        port=port,
        num_api_servers=1,
        log_level="error",
        generate_client_file=False,
        # A connection must outlive the other contenders' turns.
        timeout_keep_alive=86400,
    )


if __name__ == "__main__":
    file_fields, setup_fields, port_number = json.loads(sys.argv[1])
    _serve(Files(**file_fields), Setup(**setup_fields), port_number)
