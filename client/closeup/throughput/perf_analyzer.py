"""Writes perf_analyzer's input file and command line, and runs it."""

import base64
import csv
import json
import math
import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterable
from pathlib import Path

from closeup import CloseupError
from closeup._transport.address import Address

NAME = "perf_analyzer"
# It always measures this many windows, and reports them as one.
_WINDOWS = 3


def find() -> str:
    """Finds the program, also in this environment if that is not activated."""
    found = shutil.which(NAME, path=sysconfig.get_path("scripts")) or shutil.which(NAME)
    if found is None:
        raise CloseupError(
            f"{NAME} is not installed. Run `make bench` in the Closeup folder, or "
            "`python -m closeup_cli.bench.install` with the [bench] extra."
        )
    return found


def write_input(files: Iterable[bytes], path: Path) -> None:
    # An element of a BYTES tensor is its length, then its content.
    elements = (len(file).to_bytes(4, "little") + file for file in files)
    steps = [{"IMAGE": {"b64": base64.b64encode(each).decode()}} for each in elements]
    path.write_text(json.dumps({"data": steps}))


def arguments(url: str, model: str, input_file: Path, concurrency: int, requests: int) -> list[str]:
    # With fewer, a window would hold little but the queues filling.
    in_a_window = max(math.ceil(requests / _WINDOWS), 2 * concurrency)
    return [
        *("-m", model, "-i", "grpc", "-u", Address.parse(url).host_and_port, "--async"),
        *("--input-data", str(input_file)),
        *("--concurrency-range", str(concurrency)),
        # Not --request-count, which rounds the time taken up to a whole second.
        *("--measurement-mode", "count_windows"),
        *("--measurement-request-count", str(in_a_window)),
        # Photos differ in their number of objects, so windows never agree closely.
        *("--stability-percentage", "999"),
    ]


def run(command: list[str]) -> tuple[float, dict[str, float]]:
    """Runs it, and gives the photos a second and the latency's percentiles in milliseconds."""
    # gRPC would send even a call to this machine through http_proxy.
    direct = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy", "")  # noqa: SIM112
    environment = {**os.environ, "no_grpc_proxy": f"localhost,127.0.0.1,{direct}"}
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.csv")
        ended = subprocess.run(
            [*command, "-f", report], env=environment, capture_output=True, text=True, check=False
        )
        rows = list(csv.DictReader(report.read_text().splitlines())) if report.exists() else []
    if ended.returncode or not rows:
        said = (ended.stderr.strip() or ended.stdout.strip()).splitlines()[-5:]
        raise CloseupError("\n  ".join([f"{NAME} failed:", *said]))
    latency_ms = {name: float(rows[0][f"{name} latency"]) / 1000 for name in ("p50", "p95", "p99")}
    return float(rows[0]["Inferences/Second"]), latency_ms
