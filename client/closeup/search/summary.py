"""Accounts for every file of an `IndexJob`."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class IndexSummary:
    """What a run has stored, in files. As text, it is the last line of `closeup index`."""

    indexed: int = 0
    """New or edited files that went through the cascade."""
    without_objects: int = 0
    """Those among them that gave no entry, and so can't be found."""
    reused: int = 0
    """Moved, copied or touched files, whose content the index knew."""
    unchanged: int = 0
    dropped: int = 0
    out_of_reach: dict[Path, int] = field(default_factory=dict)
    """For each missing or empty folder, how many of its files the index keeps."""
    failed: dict[Path, str] = field(default_factory=dict)
    """Each file or folder that could not be read, or not all of it, and why."""
    to_do: int = 0
    """Files that an interrupted run has left for the next."""
    objects: int | None = None
    """The entries in the whole index, once the run has ended."""

    @property
    def ok(self) -> bool:
        return not self.failed

    def __str__(self) -> str:
        empty = f" ({self.without_objects} without objects)" * bool(self.without_objects)
        counts = {
            f"indexed{empty}": self.indexed,
            "moved or copied": self.reused,
            "unchanged": self.unchanged,
            "dropped": self.dropped,
            "out of reach": sum(self.out_of_reach.values()),
            "failed": len(self.failed),
            "still to do": self.to_do,
        }
        files = ", ".join(f"{count} {words}" for words, count in counts.items() if count)
        total = "" if self.objects is None else f" Objects in the index: {self.objects}."
        return f"Files: {files or 'none'}.{total}"
