"""`closeup serve` as a process, and everything that it makes."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import requests

from support import cascades

ANY_PORTS = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]


class Serving:
    def __init__(self, process):
        self.process = process
        banner = "".join(process.stdout.readline() for _ in range(5))
        assert banner, process.stderr.read()
        self.server = SimpleNamespace(
            model="closeup",
            grpc_url=re.search(r"grpc://\S+", banner)[0],
            http_url=re.search(r"(http://\S+)/v2", banner)[1],
            metrics_url=re.search(r"http://\S+/metrics", banner)[0],
            log_path=Path(re.search(r"log +(\S+)", banner)[1]),
        )
        self.workspace = self.server.log_path.parent
        self._seen = set(self.family())

    def connect(self):
        return cascades.connect(self.server)

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def process_of(self, name):
        """Triton, or an instance such as closeup_detector_0_0."""
        self._seen.update(self.family())
        return next(x for x in self.family() if name == x.name() or name in x.cmdline())

    def instances_of(self, model):
        return [x for x in self.family() if any(y.startswith(f"{model}_0_") for y in x.cmdline())]

    def is_ready(self):
        with suppress(requests.ConnectionError):
            return requests.get(f"{self.server.http_url}/v2/health/ready", timeout=30).ok
        return False

    def leftovers(self):
        paths = [self.workspace, *Path("/dev/shm").glob(f"{self.workspace.name}*")]
        return [x for x in paths if x.exists()] + [x for x in self._seen if _is_alive(x)]


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def closeup_serve(config_file, *flags, prefix=()):
    # Sized for the same two cores on any machine.
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    command = ["taskset", "--cpu-list", cores, sys.executable, "-m", "closeup", "serve"]
    command += ["--config", config_file, *ANY_PORTS]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*prefix, *command, *flags], **pipes) as process:
        try:
            yield Serving(process)
        finally:
            process.terminate()
