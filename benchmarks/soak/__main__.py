"""Faults under steady traffic, and then a watch on memory.

docs/operations.md has the method. The exit status is 1 if a check fails.
"""

import argparse
import json
import logging
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import calls, cascades
from benchmarks.soak import faults, memory, traffic
from benchmarks.soak.tally import Tally
from closeup_server import local
from closeup_server.files.photo_files import find_photos

_CLIENTS = 6
# A restart would hide a leak, so memory is judged in the time after the last fault.
_SHARE_WITH_FAULTS = 0.4


def _report(tally: Tally, samples: list[Counter[str]], rounds: int, restarts: int) -> bool:
    # Each client learns of the restart at its own next try.
    unexplained = [t for t in tally.lost if not any(a < t < b + 3 for _, a, b in tally.outages)]
    tally.faults["lost outside an outage"] = len(unexplained)
    held = memory.quarters(samples)
    checks = {
        "every request was answered once, and as it is alone": not tally.faults.total(),
        "each kill or stop led to one restart, and nothing else did": (
            restarts == len(tally.outages)
        ),
        "every outage was under 30 s": all(b - a < 30 for _, a, b in tally.outages),
        "memory is flat": memory.is_flat(held[memory.ALL]),
        "/dev/shm is flat": memory.is_flat(held[memory.SHARED]),
    }
    figures = {
        "sent": tally.sent,
        "outcomes": tally.outcomes,
        "faults": +tally.faults,
        "pauses, and stretches with a starved CPU": [rounds, rounds],
        "outages, s": [(what, round(b - a, 1)) for what, a, b in tally.outages],
        "peak GB": round(max(each[memory.ALL] for each in samples) / 1e9, 2),
    }
    print(*(f"{key}: {json.dumps(value)}" for key, value in figures.items()), sep="\n")
    print(memory.table(held))
    print(*(f"{'ok' if ok else 'FAILED':6}  {check}" for check, ok in checks.items()), sep="\n")
    return all(checks.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of photos")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--config", type=Path, help="a closeup.toml whose name is closeup")
    args = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")

    with tempfile.TemporaryDirectory() as scratch:
        repository = cascades.build(local.local_plan(args.config), Path(scratch))
        with cascades.serving(repository) as running, calls.connect(running) as client:
            mix, tally = traffic.mix_of(client, find_photos([args.photos])), Tally()
            seconds, done = 60 * args.minutes, threading.Event()
            with ThreadPoolExecutor(_CLIENTS) as pool:
                senders = [
                    pool.submit(traffic.send, running, mix, tally, done, n) for n in range(_CLIENTS)
                ]
                try:
                    end = time.perf_counter() + _SHARE_WITH_FAULTS * seconds
                    rounds = faults.inflict(running, mix[0][0].file, tally, end)
                    samples = memory.watch(running, (1 - _SHARE_WITH_FAULTS) * seconds)
                finally:
                    done.set()
            for each in senders:
                each.result()
            restarts = running.log.read_text().count("Restarting Triton")
    return 0 if _report(tally, samples, rounds, restarts) else 1


if __name__ == "__main__":
    sys.exit(main())
