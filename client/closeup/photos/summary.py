"""Accounts for every file under a job's paths."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

_REASONS = {"other": "not images", "video": "videos", "hidden": "hidden", "ours": "Closeup's own"}


@dataclass
class PhotoSummary:
    """What has become of each file. As text, it is the last line of `closeup predict`."""

    done: int = 0
    done_before: int = 0
    """Photos that an earlier run of a resumed job had finished."""
    to_do: int = 0
    failed: dict[Path, str] = field(default_factory=dict)
    """Each file without a result, and why."""
    without_pictures: dict[Path, str] = field(default_factory=dict)
    """Each photo that has its result but lacks a picture, a copy or its place in the data set."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The files that are no photos of the job: "other", "video", "hidden" or "ours"."""
    can_resume: bool = False
    """Whether the job was interrupted, and `out` or `dataset` holds its work so far."""
    advice: str = ""
    """What the detector saw in the photos that `classes` left without an object."""

    @property
    def ok(self) -> bool:
        """Whether there is a result, and nothing has failed."""
        return bool(self.done + self.done_before) and not (self.failed or self.without_pictures)

    @property
    def files(self) -> int:
        return sum(self._counts().values())

    def __str__(self) -> str:
        return f"Files: {', '.join(f'{n} {words}' for words, n in self._counts().items() if n)}."

    def _counts(self) -> dict[str, int]:
        return {
            "done": self.done,
            "done before": self.done_before,
            "done without their pictures": len(self.without_pictures),
            "failed": len(self.failed),
            "still to do": self.to_do,
            **{f"skipped as {words}": self.skipped[kind] for kind, words in _REASONS.items()},
        }
