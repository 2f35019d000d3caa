"""The default cascade's throughput as a share of the ceiling, with its start time and memory.

A machine's speed drifts, so Closeup and the ceiling take many short turns on the same photos.
"""

import argparse
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from ceiling import Ceiling
from closeup import Client
from closeup_server.cores import usable_cores


@dataclass(frozen=True)
class Turn:
    photos: int
    crops: int
    closeup_seconds: float
    ceiling_seconds: dict[int, float]  # By the classifier's batch size.
    memory_bytes: int


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--turn", type=int, default=28, help="photos in a turn")
    parser.add_argument("--passes", type=int, default=3, help="times through the folder")
    args = parser.parse_args()
    photos = [path.read_bytes() for path in sorted(args.photos.glob("*.jpg"))] * args.passes
    if not photos:
        parser.error(f"there are no .jpg files in {args.photos}")

    ceiling = Ceiling(usable_cores())
    with serving():
        pass  # Builds, so that the next start is a warm one.
    start = time.perf_counter()
    with serving() as (url, server), Client(url) as client:
        print(f"Ready after {time.perf_counter() - start:.1f} s, in {memory(server) / 1e9:.2f} GB")
        turns = [
            take_turn(photos[first : first + args.turn], client, args.clients, ceiling, server)
            for first in range(0, len(photos), args.turn)
        ]
    report(turns)


@contextmanager
def serving() -> Iterator[tuple[str, psutil.Process]]:
    ports = [f"--{name}-port=0" for name in ("http", "grpc", "metrics")]
    command = [sys.executable, "-m", "closeup", "serve", *ports]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            urls = (re.search(r"grpc://\S+", line) for line in process.stdout or ())
            url = next(filter(None, urls), None) or sys.exit("The server did not start.")
            yield url[0], psutil.Process(process.pid)
        finally:
            process.terminate()


def take_turn(
    photos: list[bytes], client: Client, clients: int, ceiling: Ceiling, server: psutil.Process
) -> Turn:
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        crops = sum(len(result.objects) for result in pool.map(client.predict, photos))
    seconds = time.perf_counter() - start
    alone = {size: ceiling.seconds(len(photos), crops, size) for size in ceiling.CLASSIFIER_BATCHES}
    return Turn(len(photos), crops, seconds, alone, memory(server))


def memory(server: psutil.Process) -> int:
    """PSS over all processes, which counts a shared page once."""
    return sum(each.memory_full_info().pss for each in (server, *server.children(recursive=True)))


def report(turns: list[Turn]) -> None:
    photos, crops = sum(turn.photos for turn in turns), sum(turn.crops for turn in turns)
    closeup = sum(turn.closeup_seconds for turn in turns)
    ceiling, batch = min(
        (sum(turn.ceiling_seconds[size] for turn in turns), size)
        for size in Ceiling.CLASSIFIER_BATCHES
    )
    shares = sorted(turn.ceiling_seconds[batch] / turn.closeup_seconds for turn in turns)
    print(f"{photos} photos, {crops / photos:.1f} objects each, {usable_cores()} cores")
    print(f"Ceiling  {photos / ceiling:.2f} photos/s, with classifier batches of {batch}")
    print(f"Closeup  {photos / closeup:.2f} photos/s")
    print(
        f"Share    {ceiling / closeup:.2f}; over {len(turns)} turns {shares[0]:.2f} to "
        f"{shares[-1]:.2f}, median {statistics.median(shares):.2f}"
    )
    print(
        f"Memory   {max(turn.memory_bytes for turn in turns) / 1e9:.2f} GB, the most after a turn"
    )


if __name__ == "__main__":
    main()
