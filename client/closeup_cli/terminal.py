"""Shows a job's progress as bars, and prints between them."""

import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from closeup import CloseupError, Progress, printable
from closeup_cli import flags

Report = TypeVar("Report")

LOGGERS = [logging.getLogger(name) for name in ("closeup", "closeup_cli", "closeup_server")]

_WITH_AN_END = "{l_bar}{bar}| {n:.0f}/{total:.0f} {unit} [{elapsed}<{remaining}{postfix}]"
_ENDLESS = "{desc}: {n:.0f} {unit}{postfix}"


@contextmanager
def progress_bars() -> Iterator[Callable[[Progress], None]]:
    """Gives a job's `on_progress`, which shows a bar for each task if there is a terminal."""
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    bars: dict[str, tqdm] = {}

    def show(progress: Progress) -> None:
        if progress.task not in bars:
            form = _WITH_AN_END if progress.total else _ENDLESS
            options = {"total": progress.total, "unit": progress.unit, "bar_format": form}
            bars[progress.task] = tqdm(None, printable(progress.task), leave=False, **options)
        bar = bars[progress.task]
        bar.set_postfix_str(progress.note, refresh=False)
        bar.update(progress.done - bar.n)
        if progress.has_ended:
            bars.pop(progress.task).close()

    if not sys.stderr.isatty():
        yield lambda _progress: None
        return
    with logging_redirect_tqdm(LOGGERS):
        try:
            yield show
        finally:
            for each in bars.values():
                each.close()


def run_job(job: Callable[..., Report], args: Namespace) -> Report:
    """Calls a job with the flags that are named as its arguments, and shows its progress."""
    with progress_bars() as on_progress:
        return job(**flags.arguments_of(job, args), on_progress=on_progress)


def write(text: str) -> None:
    """Writes to standard output at once, with the bars out of the way."""
    from tqdm import tqdm

    try:
        with tqdm.external_write_mode(sys.stdout):
            # Python would double a CSV's \r on Windows.
            print(text.replace("\r\n", "\n") if os.name == "nt" else text, end="", flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CloseupError(f"Can't write to standard output: {error.strerror}.") from error
