"""Another version of Closeup, through its own `closeup serve`."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.cascades import Running
from closeup import Client

NAME = "Baseline"
_BANNER_LINES = 5


@contextmanager
def serving(command: Path, config_file: Path) -> Iterator[Running]:
    ports = (f"--{name}-port=0" for name in ("http", "grpc", "metrics"))
    arguments = [str(command), "serve", f"--config={config_file}", *ports]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            banner = "".join(process.stdout.readline() for _ in range(_BANNER_LINES))
            if not (
                found := re.search(
                    r"(grpc://\S+).*?(http://\S+)/v2.* log +(\S+)", banner, re.DOTALL
                )
            ):
                raise SystemExit(f"{command} did not start a server.")
            (guardian,) = psutil.Process(process.pid).children()
            with Client(found[1], timeout=600) as client:
                yield Running(client, guardian.pid, Path(found[3]), found[2])
        finally:
            process.terminate()
