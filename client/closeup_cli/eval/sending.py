"""Sends many photos, several at a time."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from closeup import CloseupError, InvalidRequestError
from closeup._text import printable

Answer = TypeVar("Answer")
# Enough to fill the server's batches.
_IN_FLIGHT = 8

log = logging.getLogger(__name__)


def answers(call: Callable[[Path], Answer], photos: list[Path]) -> dict[Path, Answer]:
    """For each photo that can be read. The others are reported."""

    def attempt(path: Path) -> Answer | None:
        try:
            return call(path)
        except (InvalidRequestError, OSError) as error:
            log.error("Leaving out %s: %s", printable(str(path)), error)
            return None

    with ThreadPoolExecutor(_IN_FLIGHT) as pool:
        done = tqdm(pool.map(attempt, photos), None, len(photos), leave=False, disable=None)
        found = {path: each for path, each in zip(photos, done, strict=True) if each is not None}
    if not found:
        raise CloseupError("None of these photos can be read.")
    return found
