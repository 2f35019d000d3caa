"""The server under more than it can take. docs/operations.md says what it should do."""

import argparse
import itertools
import json
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks import calls, cascades, workloads
from benchmarks.calls import Answer
from benchmarks.cascades import Running

Figures = dict[str, object]
_TURNS = 3
_CLIENTS = 8


def three_times_capacity(running: Running, client: Any, photos: list[bytes]) -> Figures:
    """Turns of 8 clients that wait, and of arrivals that don't, in alternation."""
    shares, memory = [], []
    answers: list[Answer] = []
    for _ in range(_TURNS):
        seconds, everything = _closed_loop(client, photos)
        capacity, usual = len(photos) / seconds, _network_runs(everything) / seconds
        with calls.sampling(running, 2) as samples:
            start, futures = time.perf_counter(), []
            for index in range(int(3 * capacity * 30)):
                time.sleep(max(start + index / (3 * capacity) - time.perf_counter(), 0))
                futures.append(calls.send(client, photos[index % len(photos)]))
            turn = [each.result() for each in futures]
            seconds = time.perf_counter() - start
        shares.append(_network_runs(turn) / seconds / usual)
        memory.append(round(max(gigabytes for _, gigabytes, _ in samples), 3))
        answers += turn
    return {
        "capacity, photos/s": round(capacity, 1),
        "share of the throughput": [round(each, 2) for each in shares],
        "outcomes": Counter(each.outcome for each in answers),
        "accepted, ms": _spread([x for x in answers if x.outcome == "ok"]),
        "refused, ms": _spread([x for x in answers if x.outcome != "ok"]),
        "peak GB in each turn": memory,
    }


def burst(_running: Running, client: Any, photos: list[bytes]) -> Figures:
    answers = _at_once(client, list(itertools.islice(itertools.cycle(photos), 32)))
    return {"outcomes": Counter(each.outcome for each in answers), "ms": _spread(answers)}


def sixteen_of_48_megapixels(running: Running, client: Any, photos: list[bytes]) -> Figures:
    random = np.random.default_rng(0)
    files = [workloads.enlarged(photos[7 * n % len(photos)], 48e6, random) for n in range(16)]
    return _peak(running, client, files)


def at_the_limit(running: Running, client: Any, photos: list[bytes]) -> Figures:
    """One photo just under the limit, after one of half its size, and then one just over it."""
    random = np.random.default_rng(0)
    sizes = {f"{x} MP": workloads.enlarged(photos[0], x * 1e6, random) for x in (63, 127, 129)}
    idle = {"idle GB": round(running.gigabytes()[0], 2)}
    return idle | {name: _peak(running, client, [file]) for name, file in sizes.items()}


def behind_a_crowd(_running: Running, client: Any, photos: list[bytes]) -> Figures:
    crowd = json.dumps([[n, n, n + 100, n + 100] for n in range(200)])
    alone, behind, crowds = [], [], []
    for file in photos[:8]:
        alone.append(calls.send(client, file).result())
        crowded = calls.send(client, photos[0], boxes=crowd)
        time.sleep(0.1)
        behind.append(calls.send(client, file).result())
        crowds.append(crowded.result())
    return {"alone": _spread(alone), "behind": _spread(behind), "the crowd": _spread(crowds)}


def first_requests(_running: Running, client: Any, photos: list[bytes]) -> Figures:
    """1 to 32 objects right after the start, against the same again."""
    lists = [json.dumps([[0, 0, 100 + n, 100]] * n) for n in range(1, 33)]
    first, again = (
        np.array([calls.send(client, photos[0], boxes=x).result().seconds for x in lists])
        for _ in range(2)
    )
    return {
        "median ratio": round(float(np.median(first / again)), 2),
        "largest excess, ms": round(1000 * float((first - again).max())),
    }


def among_bad_uploads(_running: Running, client: Any, photos: list[bytes]) -> Figures:
    """Every other upload has a Huffman table that only a decoder finds broken."""
    mixed = [each for file in photos for each in (file, broken_huffman_table(file))]
    shares, outcomes = [], Counter[str]()
    for _ in range(_TURNS):
        clean, _answers = _closed_loop(client, photos)
        seconds, answers = _closed_loop(client, mixed)
        shares.append(round(clean / seconds, 2))
        outcomes.update(each.outcome for each in answers)
        # Until the front door has stopped decoding everything itself.
        time.sleep(10)
    return {"share of the throughput": shares, "outcomes": outcomes}


def broken_huffman_table(jpeg: bytes) -> bytes:
    counts = jpeg.rindex(b"\xff\xc4") + 5
    return jpeg[:counts] + b"\xff" * 16 + jpeg[counts + 16 :]


def _closed_loop(client: Any, files: list[bytes]) -> tuple[float, list[Answer]]:
    start = time.perf_counter()
    with ThreadPoolExecutor(_CLIENTS) as pool:
        answers = list(pool.map(lambda file: calls.send(client, file).result(), files))
    return time.perf_counter() - start, answers


def _network_runs(answers: list[Answer]) -> int:
    """Which photos get refused is chance, and their objects differ in number."""
    return sum(1 + len(each.document["objects"]) for each in answers if each.document)


def _at_once(client: Any, files: list[bytes]) -> list[Answer]:
    return [each.result() for each in [calls.send(client, file) for file in files]]


def _peak(running: Running, client: Any, files: list[bytes]) -> Figures:
    with calls.sampling(running, 0.05) as samples:
        answers = _at_once(client, files)
        time.sleep(0.2)
    return {
        "outcomes": Counter(each.outcome for each in answers),
        "ms": _spread(answers),
        "peak GB": round(max(each[1] for each in samples), 2),
        "of that in /dev/shm": round(max(each[2] for each in samples), 2),
    }


def _spread(answers: list[Answer]) -> dict[str, float]:
    ms = [1000 * each.seconds for each in answers] or [float("nan")]
    figures = {"median": median(ms), "p99": float(np.percentile(ms, 99)), "most": max(ms)}
    return {key: round(value, 1) for key, value in figures.items()}


_CASES: list[Callable[[Running, Any, list[bytes]], Figures]] = [
    *(three_times_capacity, burst, sixteen_of_48_megapixels, at_the_limit),
    *(behind_a_crowd, first_requests, among_bad_uploads),
]


def main() -> None:
    cases = {case.__name__: case for case in _CASES}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overload", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--layout", choices=cascades.LAYOUTS, default="ensemble")
    args = parser.parse_args()
    photos = [path.read_bytes() for path in sorted(args.photos.glob("*.jpg"))]
    if not photos:
        parser.error(f"there are no .jpg files in {args.photos}")
    with tempfile.TemporaryDirectory() as scratch:
        plan = cascades.plan_of(cascades.in_layout(cascades.FP32, args.layout), Path(scratch))
        repository = cascades.build(plan, Path(scratch))
        for name in args.only:
            # Each on a new server, since one keeps the buffers of its largest photos.
            with cascades.serving(repository) as running, calls.connect(running) as client:
                print(name, json.dumps(cases[name](running, client, photos)), flush=True)


if __name__ == "__main__":
    main()
