"""The server's memory, by who holds it, so that growth can be traced."""

import re
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from benchmarks.cascades import Running

SHARED, ALL = "/dev/shm", "all"
# Their PSS also grows when another program that shares these pages ends.
_FILES = "libraries and other mapped files"
_FLAT = 1.05

# For each holder, the median bytes in each quarter of the time.
Quarters = dict[str, list[float]]


def name_of(process: psutil.Process) -> str:
    instances = (x for x in process.cmdline() if re.fullmatch(r"\w+_\d+_\d+", x))
    return next(instances, str(process.name()))


def watch(running: Running, seconds: float) -> list[Counter[str]]:
    samples: list[Counter[str]] = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(samples) < 4:
        time.sleep(1)
        # A restart takes processes and regions away.
        with suppress(OSError, psutil.Error):
            samples.append(_sample(running))
    return samples


def quarters(samples: list[Counter[str]]) -> Quarters:
    """With the holder that grew most first."""
    count = len(samples)
    parts = [samples[count * n // 4 : count * (n + 1) // 4] for n in range(4)]
    names = dict.fromkeys(name for sample in samples for name in sample)
    held = {name: [median(x[name] for x in part) for part in parts] for name in names}
    return dict(sorted(held.items(), key=lambda item: -_growth(item[1])))


def is_flat(held: list[float]) -> bool:
    return _growth(held) <= (_FLAT - 1) * held[1]


def table(held: Quarters) -> str:
    width = max(map(len, held))
    rows = [f"{'MB, the median of each quarter':{width + 24}}  growth since the second"]
    for name, own in held.items():
        cells = "".join(f"{each / 1e6:6.0f}" for each in own)
        rows.append(f"{name:{width}}{cells}  {_growth(own) / 1e6:+6.1f}")
    return "\n".join(rows)


def _growth(held: list[float]) -> float:
    """The first quarter is left out: buffers grow until each has met its largest photo."""
    return held[3] - held[1]


def _sample(running: Running) -> Counter[str]:
    held: Counter[str] = Counter()
    for process in running.processes:
        text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        sizes = {key: 1024 * int(kb) for key, kb in re.findall(r"(\w+): +(\d+) kB", text)}
        name = "supervisor and guard" if process.pid == running.guardian else name_of(process)
        held.update({name: sizes["Pss_Anon"], _FILES: sizes["Pss_File"]})
    # PSS misses the pages of a region that are allocated, but not mapped at the moment.
    regions = Path(SHARED).glob(f"{running.log.parent.name}_*")
    held[SHARED] = sum(path.stat().st_blocks * 512 for path in regions)
    held[ALL] = held.total()
    return held
