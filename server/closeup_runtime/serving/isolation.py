"""Finds which request broke a batch, and gets the others their answers.

DALI and ONNX Runtime fail a whole dynamic batch for one bad member, so a failure says nothing
about the request that receives it.
"""

import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from closeup_runtime.contract.errors import BadOutputError, ModelError

Result = TypeVar("Result")

_WARY_SECONDS = 10
# A failed call has no usable status, but DALI names the operator, and our backend the model.
_IN_THE_DECODER = re.compile(r"decoders\.image|_preprocess: ")


class Isolation:
    """The locks are files, because both public models send work into the same batches."""

    def __init__(self, folder: Path, cascade: str, on_retry: Callable[[], None]) -> None:
        self._entrance = folder / f"{cascade}.entrance"
        self._room = folder / f"{cascade}.room"
        self._on_retry = on_retry
        self._wary_until = 0.0

    def run(
        self,
        attempt: Callable[[], Result],
        examine: Callable[[], None] = lambda: None,
        prepare_last: Callable[[], None] = lambda: None,
    ) -> Result:
        """Tries at most three times. A ModelError from here is this request's own.

        `examine` raises if it can tell that the request is at fault, which is the usual case and
        keeps the culprit out of the retries. A retry that fails in the decoder means a stream of
        culprits, so for a while every request is examined first. The last attempt has the cascade
        to itself. A bad output is not retried, since the network would give it again.
        """
        if time.monotonic() < self._wary_until:
            examine()
        try:
            return self._shared(attempt)
        except BadOutputError:
            raise
        except ModelError:
            examine()
        self._on_retry()
        try:
            return self._shared(attempt)
        except BadOutputError:
            raise
        except ModelError as error:
            if _IN_THE_DECODER.search(str(error)):
                self._wary_until = time.monotonic() + _WARY_SECONDS
        prepare_last()
        self._on_retry()
        # Holding the entrance keeps newcomers from overtaking this wait for ever.
        with _opened(self._entrance) as lock_entrance, _opened(self._room) as lock_room:
            lock_entrance(fcntl.LOCK_EX)
            lock_room(fcntl.LOCK_EX)
            return attempt()

    def _shared(self, attempt: Callable[[], Result]) -> Result:
        with _opened(self._room) as lock_room:
            with _opened(self._entrance) as lock_entrance:
                lock_entrance(fcntl.LOCK_EX)
                lock_room(fcntl.LOCK_SH)
            return attempt()


@contextmanager
def _opened(path: Path) -> Iterator[Callable[[int], None]]:
    """A lock belongs to one opening of its file, so it also holds between threads."""
    file = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        yield lambda operation: fcntl.flock(file, operation)
    finally:
        os.close(file)
