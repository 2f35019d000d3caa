"""The SDK's own cost, and the start of the command line."""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil
from PIL import Image

from benchmarks import cascades
from closeup import Client, Result, _images

_REPEATS = 60
_MANY = 10_000


def milliseconds(work: Callable[[], object], clock: Callable[[], float], repeats: int) -> float:
    work()
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return round(1000 * median(times), 1)


def frames() -> dict[str, Any]:
    bgr = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
    return {
        "BGR": bgr,
        "RGB": bgr,
        "BGRA": np.dstack([bgr, bgr[..., 0]]),
        "grey": bgr[..., 0].copy(),
        "PIL": Image.fromarray(bgr),
    }


def megabytes_over_many(client: Client) -> list[int]:
    frame, held = np.zeros((240, 320, 3), np.uint8), []
    outcomes = client.predict_many(itertools.repeat(frame, _MANY), boxes=[])
    for count, outcome in enumerate(outcomes, 1):
        assert isinstance(outcome, Result), outcome
        if count % (_MANY // 5) == 0:
            held.append(psutil.Process().memory_info().rss >> 20)
    return held


def main() -> None:
    command = [sys.executable, "-m", "closeup", "--help"]
    show_help = partial(subprocess.run, command, capture_output=True, check=True)
    print("closeup --help, ms:", milliseconds(show_help, time.perf_counter, 11))
    with tempfile.TemporaryDirectory() as scratch:
        repository = cascades.build(cascades.plan_of("", Path(scratch)), Path(scratch))
        with cascades.serving(repository) as running, Client(running.http_url) as http:
            print(
                "A 1080p frame, in ms of this process's CPU: encoding; all of a gRPC, an HTTP call"
            )
            for name, frame in frames().items():
                works: list[Callable[[], object]] = [
                    partial(_images.file_of, frame, name == "RGB")
                ] + [
                    partial(client.predict, frame, rgb=name == "RGB")
                    for client in (running.client, http)
                ]
                print(" ", name, *(milliseconds(x, time.process_time, _REPEATS) for x in works))
            print(f"MB held at each fifth of {_MANY} images:", megabytes_over_many(running.client))


if __name__ == "__main__":
    main()
