"""The CPU time that a part adds to a request, beside that of its network alone.

python -m benchmarks.parts CONFIG PHOTOS
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import cascades
from benchmarks.peers import plain
from benchmarks.turns import CLIENTS
from closeup_server import local
from closeup_server.files.photo_files import find_photos
from closeup_server.machine.cores import usable_cores

_PASSES_IN_A_TURN = 24


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="a closeup.toml with a part")
    parser.add_argument("photos", type=Path, help="a folder, with objects that the part is on")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    plan = local.local_plan(args.config)
    name, part = next(iter(plan.parts.items()))
    network = plain.in_onnx_runtime(str(part.detector.source.weights), 1)
    image = np.random.default_rng(0).random((1, 3, *part.detector.source.size_hw), np.float32)

    with (
        tempfile.TemporaryDirectory() as scratch,
        cascades.serving(cascades.build(plan, Path(scratch))) as running,
    ):
        requests = _requests(running, name, find_photos([args.photos]))
        passes, processes = sum(len(boxes) for _, boxes in requests), running.processes

        def served(stages: list[str]) -> float:
            """With the boxes given, so that the main detector doesn't blur the difference."""
            return _cpu_seconds(
                lambda: sum(sum(each.cpu_times()[:2]) for each in processes),
                lambda n: running.client.predict(
                    requests[n][0], boxes=requests[n][1], classifiers=stages
                ),
                len(requests),
                CLIENTS,
            )

        served([name])
        rounds = [
            (
                served([name]) - served([]),
                _cpu_seconds(time.process_time, lambda _: network(image), passes, usable_cores()),
            )
            for _ in range(args.rounds)
        ]
    ours, alone = 1000 * np.mean(rounds, axis=0) / passes
    low, _, high = statistics.quantiles(x / y for x, y in rounds)
    print(f"{passes} objects in {len(requests)} photos. CPU for each: {ours:.1f} ms served,")
    print(f"{alone:.1f} ms alone: {ours / alone:.2f} times (quartiles {low:.2f} to {high:.2f})")


def _requests(
    running: cascades.Running, part: str, photos: list[Path]
) -> list[tuple[bytes, list[tuple[float, float, float, float]]]]:
    requests = []
    for file in map(Path.read_bytes, photos):
        objects = running.client.predict(file, classifiers=[part]).objects
        if boxes := [each.box for each in objects if part in each.parts]:
            requests.append((file, boxes))
        if sum(len(boxes) for _, boxes in requests) >= _PASSES_IN_A_TURN:
            return requests
    raise SystemExit(f"These photos have under {_PASSES_IN_A_TURN} objects that {part} is on.")


def _cpu_seconds(
    clock: Callable[[], float], call: Callable[[int], object], count: int, threads: int
) -> float:
    start = clock()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(call, range(count)))
    return clock() - start


if __name__ == "__main__":
    main()
