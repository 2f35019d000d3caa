"""Contenders take many short turns on the same photos, because a machine's speed drifts."""

import random
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks.peers.plain import Found

CLIENTS = 8

Predict = Callable[[bytes], list[Found]]


@dataclass(frozen=True)
class Turn:
    seconds: float
    latencies: list[float]
    found: list[list[Found]]

    @property
    def crops(self) -> int:
        return sum(map(len, self.found))


def take(predict: Predict, photos: list[bytes], clients: int) -> Turn:
    def timed(file: bytes) -> tuple[float, list[Found]]:
        sent = time.perf_counter()
        found = predict(file)
        return time.perf_counter() - sent, found

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        latencies, found = zip(*pool.map(timed, photos), strict=True)
    return Turn(time.perf_counter() - start, list(latencies), list(found))


def interleave(
    contenders: Mapping[str, Predict],
    rounds: list[list[bytes]],
    clients: int,
    between: Callable[[int], None] = lambda _round: None,
) -> dict[str, list[Turn]]:
    """Every contender takes each round's photos, in an order that changes from round to round."""
    # Unmeasured, so that every buffer has grown to this workload's size.
    for predict in contenders.values():
        take(predict, rounds[0], clients)
    turns: dict[str, list[Turn]] = {name: [] for name in contenders}
    order = random.Random(0)
    for number, photos in enumerate(rounds):
        for name in order.sample(list(contenders), len(contenders)):
            turns[name].append(take(contenders[name], photos, clients))
            between(number)
    return turns
