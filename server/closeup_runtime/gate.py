"""A semaphore that keeps the order of arrival, and counts weight."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_CHECK_SECONDS = 0.5


@dataclass(eq=False)
class _Waiter:
    weight: float
    # Held until it may pass. An Event would cost ten times as much.
    turn: "threading.Lock"
    is_admitted: bool = False


class Gate:
    """Whatever is heavier than the whole capacity passes alone."""

    def __init__(self, capacity: float) -> None:
        self._capacity = capacity
        self._inside: list[_Waiter] = []
        self._line: deque[_Waiter] = deque()
        self._lock = threading.Lock()

    @property
    def inside(self) -> int:
        return len(self._inside)

    @contextmanager
    def passed(self, weight: float, check: Callable[[], None] = lambda: None) -> Iterator[None]:
        """`check` is called during the wait, and may raise to end it."""
        waiter = _Waiter(min(weight, self._capacity), threading.Lock())
        waiter.turn.acquire()
        with self._lock:
            self._line.append(waiter)
            self._advance()
        try:
            while not waiter.turn.acquire(timeout=_CHECK_SECONDS):
                check()
            yield
        finally:
            with self._lock:
                (self._inside if waiter.is_admitted else self._line).remove(waiter)
                self._advance()

    def _advance(self) -> None:
        room = self._capacity - sum(each.weight for each in self._inside)
        while self._line and self._line[0].weight <= room:
            waiter = self._line.popleft()
            room -= waiter.weight
            self._inside.append(waiter)
            waiter.is_admitted = True
            waiter.turn.release()
