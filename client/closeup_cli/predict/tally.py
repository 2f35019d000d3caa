"""Accounts for every file under the arguments, in the last line of `closeup predict`."""

import logging
from collections import Counter
from pathlib import Path

from closeup._text import printable
from closeup_cli import sending
from closeup_cli.predict.inputs import Inputs

_WORDS = {
    "done": "done",
    "earlier": "done before",
    "undrawn": "done without their pictures",
    "failed": "failed",
    "photo": "still to do",
    "other": "skipped as not images",
    "video": "skipped as videos",
    "hidden": "skipped as hidden",
    "ours": "skipped as Closeup's own",
}

log = logging.getLogger(__name__)


class Tally:
    def __init__(self, inputs: Inputs) -> None:
        """Reports what is known before any photo is sent."""
        self._counts: Counter[str] = Counter()
        for path, kind in inputs.files.items():
            if isinstance(kind, OSError):
                report(path, kind)
            self._counts["failed" if isinstance(kind, OSError) else kind] += 1
        if videos := [path for path, kind in inputs.files.items() if kind == "video"]:
            first, more = printable(str(videos[0])), len(videos) - 1
            what = f"{first} and {more} more are videos" if more else f"{first} is a video"
            log.warning("%s. `closeup predict` takes photos; use `closeup track`.", what)

    def settle(self, outcome: str, photos: int = 1) -> None:
        self._counts.update({"photo": -photos, outcome: photos})

    def print(self) -> None:
        counts = self._counts
        if counts.total() > 1 or not counts["done"]:
            log.info(
                "Files: %s.", ", ".join(f"{counts[x]} {y}" for x, y in _WORDS.items() if counts[x])
            )

    @property
    def status(self) -> int:
        has_result = self._counts["done"] + self._counts["earlier"] > 0
        return 0 if has_result and not self._counts["failed"] + self._counts["undrawn"] else 1


def report(path: Path, error: Exception) -> None:
    log.error("%s: %s", printable(str(path)), sending.cause(error))
