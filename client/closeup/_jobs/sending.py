"""Sends many photos, several at a time, and sorts out the errors that come back."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from closeup import Client, CloseupError, InvalidRequestError, Progress, Result, printable
from closeup._progress import OnProgress, ignore
from closeup_runtime.settings import Limits
from closeup_runtime.uploads import signatures, wrapping
from closeup_server.files import file_kinds

Answer = TypeVar("Answer")

# The largest `limits.file_mib`, as base64.
_MOST_MIB = 1536

log = logging.getLogger(__name__)


def send(
    client: Client,
    photos: list[Path],
    source: Callable[[Path], Path | bytes] = Path,
    on_progress: OnProgress = ignore,
    **options: Any,
) -> Iterator[tuple[Path, Result | CloseupError]]:
    """Each photo with its result or its error, in order. The keywords are `predict_many`'s."""
    refused = {photo: error for photo in photos if (error := _refusal(source(photo)))}
    sendable = (source(photo) for photo in photos if photo not in refused)
    answers = client.predict_many(sendable, **options)
    outcomes = (refused.get(photo) or next(answers) for photo in photos)
    return with_progress(photos, outcomes, on_progress)


def _refusal(file: Path | bytes) -> CloseupError | None:
    """The error for a large file that no server would take, which spares reading it."""
    if isinstance(file, bytes):
        return None
    mib = file.stat().st_size / 2**20 if os.path.isfile(file) else 0  # noqa: PTH113
    if mib <= Limits.file_mib:
        return None
    start = file_kinds.start_of(file)
    if start and not signatures.format_of(wrapping.unwrap(start)):
        what = "a video" if file_kinds.holds_video(file) else "not an image"
        return InvalidRequestError(f"image_unrecognised: this file of {mib:,.0f} MiB is {what}")
    if mib > _MOST_MIB:
        return InvalidRequestError(f"file_too_large: no server takes a file of {mib:,.0f} MiB")
    return None


def with_progress(
    photos: list[Path], outcomes: Iterable[Answer], on_progress: OnProgress
) -> Iterator[tuple[Path, Answer]]:
    """Pairs each photo with its outcome, and reports it as done once the caller has used it."""
    for done, pair in enumerate(zip(photos, outcomes, strict=True), 1):
        yield pair
        on_progress(Progress("", done, len(photos), "photos", has_ended=done == len(photos)))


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
