"""Finds which request broke a batch, and gets the others their answers.

DALI and ONNX Runtime fail a whole dynamic batch for one bad member, so a failure says nothing
about the request that receives it.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from closeup_runtime.errors import StageError

Result = TypeVar("Result")


class Isolation:
    def __init__(self) -> None:
        self._entrance = threading.Lock()
        self._changed = threading.Condition()
        self._running = 0

    def run(self, attempt: Callable[[], Result], examine: Callable[[], None]) -> Result:
        """Tries at most three times. A StageError from here is this request's own.

        `examine` raises if it can tell that the request is at fault, which is the usual case and
        keeps the culprit out of the retries. The last attempt has the cascade to itself, so no
        stream of bad uploads can make a good one fail.
        """
        with suppress(StageError), self._shared():
            return attempt()
        examine()
        with suppress(StageError), self._shared():
            return attempt()
        with self._alone():
            return attempt()

    @contextmanager
    def _shared(self) -> Iterator[None]:
        with self._entrance, self._changed:
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._entrance:
            with self._changed:
                self._changed.wait_for(lambda: self._running == 0)
            yield
