"""Sends many photos, several at a time, with a progress bar on a terminal."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from closeup import Client, CloseupError, InvalidRequestError, Result
from closeup._text import printable

Answer = TypeVar("Answer")

log = logging.getLogger(__name__)


def send(
    client: Client,
    photos: list[Path],
    source: Callable[[Path], Path | bytes] = Path,
    **options: Any,
) -> Iterator[tuple[Path, Result | CloseupError]]:
    """Each photo with its result or its error, in order. The keywords are `predict_many`'s."""
    return with_progress(photos, client.predict_many(map(source, photos), **options))


def with_progress(photos: list[Path], outcomes: Iterable[Answer]) -> Iterator[tuple[Path, Answer]]:
    with (
        logging_redirect_tqdm([logging.getLogger("closeup_cli")]),
        tqdm(photos, unit=" photos", leave=False, disable=None) as progress,
    ):
        yield from zip(progress, outcomes, strict=True)


def accepted(sent: Iterable[tuple[Path, Answer | CloseupError]]) -> Iterator[tuple[Path, Answer]]:
    """Leaves out the photos that are at fault. Any other error would hit the rest too."""
    for photo, outcome in sent:
        if not isinstance(outcome, CloseupError):
            yield photo, outcome
        elif isinstance(outcome, InvalidRequestError) and not is_about_parameters(outcome):
            leave_out(photo, outcome)
        else:
            raise outcome


def leave_out(photo: Path, error: Exception) -> None:
    log.warning("Leaving out %s: %s", printable(str(photo)), cause(error))


def cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error).removeprefix("file_unreadable: ")


def is_about_parameters(error: CloseupError) -> bool:
    return (error.code or "").startswith("parameter_")
