"""`make verify-gpu`: serves a cascade from NVIDIA's container, and checks and measures it there.

With --url it does the same to a server that is already running, and needs no Docker.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
COMPOSE = ["docker", "compose", "--project-name", "closeup-verify"]
VERSIONS = """
import numpy, nvidia.dali
print("NumPy", numpy.__version__, "and DALI", nvidia.dali.__version__)
"""


class Report:
    def __init__(self, folder):
        self.folder, self.rows = folder, []
        folder.mkdir(parents=True, exist_ok=True)

    def step(self, name, command, **variables):
        """Runs it, and keeps what it prints in a file of its own."""
        print(f"{name} ...", flush=True)
        log, start = self.folder / f"{name.replace(' ', '-')}.log", time.monotonic()
        with log.open("w") as file:
            try:
                environment = {**os.environ, **variables}
                status = subprocess.call(command, stdout=file, stderr=file, env=environment)
            except FileNotFoundError:
                print(f"{command[0]} is not installed.", file=file)
                status = 1
        self.rows.append((name, status, time.monotonic() - start, log))
        return not status

    def show(self):
        for name, status, _, log in self.rows:
            if status or name in ("GPU", "versions", "end to end", "check", "bench"):
                print(
                    f"\n--- {name}", *log.read_text(errors="replace").splitlines()[-40:], sep="\n"
                )
        print()
        for name, status, seconds, log in self.rows:
            print(f"{'FAILED' if status else 'ok':6}  {name:22} {seconds:5.0f} s  {log}")
        return int(any(status for _, status, _, _ in self.rows))


def examine(report, args, url, http_url):
    from closeup_server import config

    name, python = config.load(args.config).name, [sys.executable, "-m"]
    tests = [*python, "pytest", "-q", ROOT / "tests/runtime/contract/test_end_to_end.py"]
    report.step("end to end", tests, CLOSEUP_URL=url, CLOSEUP_HTTP_URL=http_url, CLOSEUP_MODEL=name)
    common = [args.photos, "--url", url, "--out", report.folder]
    report.step("check", [*python, "closeup", "check", *common, "--config", args.config])
    load = ["--model", name, "--concurrency", args.concurrency]
    report.step("bench", [*python, "closeup", "bench", *common, *load])


def in_a_container(report, args):
    compose = [*COMPOSE, *(f"--file={ROOT}/docker/{x}.yaml" for x in ("compose", "compose.gpu"))]
    os.environ.update(
        CLOSEUP_PROJECT=str(args.config.resolve().parent),
        CLOSEUP_CONFIG=args.config.name,
        CLOSEUP_HOST="127.0.0.1",
        # Docker picks free ones.
        **{f"CLOSEUP_{each}_PORT": "0" for each in ("HTTP", "GRPC", "METRICS")},
    )
    gpu = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version,memory.total", "--format=csv"]
    if not (report.step("GPU", gpu) and report.step("images", [*compose, "build"])):
        return
    try:
        if report.step("start", [*compose, "up", "--wait", "--wait-timeout=1800", "closeup"]):
            grpc, http = (
                subprocess.check_output([*compose, "port", "closeup", port], text=True).strip()
                for port in ("8001", "8000")
            )
            report.step("versions", [*compose, "exec", "-T", "closeup", "python3", "-c", VERSIONS])
            examine(report, args, f"grpc://{grpc}", f"http://{http}")
            report.step("draining stop", [*compose, "stop", "closeup"])
            stopped_cleanly = '"$@" ps --all --format "{{.ExitCode}}" closeup | grep -x 0'
            report.step("exit status", ["sh", "-c", stopped_cleanly, "sh", *compose])
        report.step("container log", [*compose, "logs", "--no-color"])
    finally:
        subprocess.call([*compose, "down"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--config", type=Path, default=ROOT / "examples/default/closeup.toml")
    parser.add_argument("--url", help="grpc://HOST:PORT")
    parser.add_argument("--http-url")
    parser.add_argument("--concurrency", default="1,8,32,64")
    args = parser.parse_args()
    report = Report(ROOT / "build/verify-gpu")
    if args.url:
        examine(report, args, args.url, args.http_url or "")
    else:
        in_a_container(report, args)
    return report.show()


if __name__ == "__main__":
    sys.exit(main())
