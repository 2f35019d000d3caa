"""A public model's own metrics. To Triton, every answer from a thread is an instant success."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True)
class Family:
    name: str
    kind: Literal["COUNTER", "GAUGE", "HISTOGRAM"]
    description: str
    buckets: Sequence[float] = ()


REQUESTS = Family("closeup_requests_total", "COUNTER", "Answers, by outcome: ok or an error's code")
LATENCY = Family(
    "closeup_request_duration_seconds",
    "HISTOGRAM",
    "From arrival to a successful answer",
    (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120),
)
IN_FLIGHT = Family("closeup_requests_in_flight", "GAUGE", "Accepted requests, running or waiting")
OLDEST = Family("closeup_oldest_request_seconds", "GAUGE", "The age of the oldest of those")
PIXELS = Family("closeup_pixels_in_flight", "GAUGE", "Of the requests inside the inner models")
OBJECTS = Family(
    "closeup_objects", "HISTOGRAM", "Objects in an answer", (0, 1, 2, 5, 10, 20, 50, 100, 300)
)
FALLBACKS = Family("closeup_fallback_decodes_total", "COUNTER", "Uploads that Pillow decoded")
RETRIES = Family("closeup_retries_total", "COUNTER", "Attempts that followed a failed batch")


class Metric(Protocol):
    def increment(self, amount: float) -> None: ...
    def set(self, value: float) -> None: ...
    def observe(self, value: float) -> None: ...


class Registry(Protocol):
    def __call__(self, family: Family, labels: Mapping[str, str]) -> Metric: ...


class Metrics:
    def __init__(self, model: str, registry: Registry) -> None:
        self._labels, self._registry = {"model": model}, registry
        self.latency = registry(LATENCY, self._labels)
        self.in_flight = registry(IN_FLIGHT, self._labels)
        self.oldest = registry(OLDEST, self._labels)
        self.pixels = registry(PIXELS, self._labels)
        self.objects = registry(OBJECTS, self._labels)
        self.fallbacks = registry(FALLBACKS, self._labels)
        self.retries = registry(RETRIES, self._labels)
        self._outcomes: dict[str, Metric] = {}
        self._lock = threading.Lock()
        # An alert on a rate misses the first count of a series that didn't start at 0.
        for outcome in ("ok", "overloaded", "timed_out", "internal"):
            self.outcome(outcome)

    def outcome(self, code: str) -> Metric:
        with self._lock:
            if code not in self._outcomes:
                self._outcomes[code] = self._registry(REQUESTS, {**self._labels, "outcome": code})
            return self._outcomes[code]


@contextmanager
def raised(gauge: Metric, amount: float) -> Iterator[None]:
    gauge.increment(amount)
    try:
        yield
    finally:
        gauge.increment(-amount)
