"""Closeup's own CPU time for a photo and for a crop, with near-free networks."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks import cascades, near_free
from benchmarks.turns import CLIENTS

# The crops that each photo asks for, and one in how many of the photos is sent.
_LOADS = {0: 1, 5: 1, 32: 3}


@dataclass
class Total:
    cpu_seconds: Counter[str]
    seconds: float = 0
    photos: int = 0
    crops: int = 0

    def ms_per_photo(self) -> dict[str, float]:
        return {name: 1000 * each / self.photos for name, each in sorted(self.cpu_seconds.items())}


def measure(photos: list[bytes], folder: Path, repeats: int) -> dict[str, Any]:
    near_free.write(folder)
    repository = cascades.build(cascades.plan_of(near_free.CONFIG, folder), folder)
    totals = {crops: Total(Counter()) for crops in _LOADS}
    with cascades.serving(repository) as running:
        for crops, stride in _LOADS.items():
            _turn(running, photos[::stride], crops, Total(Counter()))
        for _ in range(repeats):
            for crops, stride in _LOADS.items():
                _turn(running, photos[::stride], crops, totals[crops])

    photo = totals.pop(0)
    ms = {"photo": photo.ms_per_photo()}
    for crops, total in totals.items():
        ms[f"crop of {crops}"] = {
            name: (each - ms["photo"][name]) * total.photos / total.crops
            for name, each in total.ms_per_photo().items()
        }
    most = totals[max(totals)]
    return {
        "cpu_ms": ms,
        "photos_per_second": photo.photos / photo.seconds,
        "crops_per_second": most.crops / most.seconds,
    }


def _turn(running: cascades.Running, photos: list[bytes], crops: int, total: Total) -> None:
    def send(file: bytes) -> int:
        result = running.client.predict(file, min_score=0.3 if crops else 1, max_objects=crops or 1)
        return len(result.objects)

    total.cpu_seconds.subtract(_cpu_seconds(running.processes))
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        total.crops += sum(pool.map(send, photos))
    total.seconds += time.perf_counter() - start
    total.photos += len(photos)
    total.cpu_seconds.update(_cpu_seconds(running.processes))


def _cpu_seconds(processes: list[psutil.Process]) -> Counter[str]:
    """For each model, over its instances; the rest is Triton's."""
    seconds: Counter[str] = Counter()
    for process in processes:
        # A stub's last argument but one is its instance's name, such as closeup_detector_0_1.
        names = [each for each in process.cmdline() if each.startswith("closeup_")]
        role = names[-1].rstrip("_0123456789") if names else "tritonserver"
        seconds[role] += sum(process.cpu_times()[:2])  # type: ignore[assignment]
    return seconds
