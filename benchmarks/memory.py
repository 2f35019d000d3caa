"""Closeup's memory as requests go by."""

import itertools
from pathlib import Path

from benchmarks import cascades, turns

_SAMPLES = 10


def measure(repository: Path, photos: list[bytes], requests: int) -> dict[int, float]:
    """Gigabytes after so many requests, as PSS over all processes: a shared page counts once.

    It must run alone, since another server would take its share of the libraries' pages.
    """
    endless, step = itertools.cycle(photos), requests // _SAMPLES
    gigabytes = {}
    with cascades.serving(repository) as running:
        for sent in range(step, requests + 1, step):
            turns.take(running.predict, list(itertools.islice(endless, step)), turns.CLIENTS)
            gigabytes[sent] = running.gigabytes()[0]
    return gigabytes
