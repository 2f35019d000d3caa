"""Stores files' entries in an index, a few seconds' worth in each commit."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from closeup._outputs.destinations import DestinationError
from closeup.search.changes import Task
from closeup.search.records import Entry, FileRecord
from closeup.search.summary import IndexSummary

if TYPE_CHECKING:
    from closeup.search.table import Table

# SIGKILL costs about this much work.
_SECONDS = 3
_MOST_ROWS = 4096
# Each commit is a file that every search must open, until they are joined.
_COMMITS_BETWEEN_OPTIMISING = 200
# Rows that the vector index lacks slow every search, and take memory when they join it.
_ROWS_BETWEEN_OPTIMISING = 50_000


class IndexWriter:
    """Counts a file in the summary only once it is stored."""

    def __init__(self, table: "Table", summary: IndexSummary) -> None:
        self._table, self._summary = table, summary
        self._pending: list[tuple[Task, FileRecord, Sequence[Entry]]] = []
        self._rows = self._commits = self._new_rows = 0
        self._last_commit = time.monotonic()

    def add(self, task: Task, record: FileRecord, entries: Sequence[Entry]) -> None:
        self._pending.append((task, record, entries))
        self._rows += len(entries) or 1
        self._new_rows += len(entries)
        if self._rows >= _MOST_ROWS or time.monotonic() - self._last_commit >= _SECONDS:
            self.commit()
        is_due = (
            self._commits >= _COMMITS_BETWEEN_OPTIMISING
            or self._new_rows >= _ROWS_BETWEEN_OPTIMISING
        )
        # Copies are read from an earlier version, which optimising would remove.
        if is_due and task.same_as is None:
            self._table.optimise()
            self._commits = self._new_rows = 0

    def drop(self, file_ids: Sequence[int]) -> None:
        for first in range(0, len(file_ids), _MOST_ROWS):
            self._table.commit([], file_ids[first : first + _MOST_ROWS])

    def commit(self) -> None:
        # Taken first: a commit that Ctrl-C cuts short may still succeed, and must not be repeated.
        pending, self._pending, self._rows = self._pending, [], 0
        if pending:
            replaced = [each for task, _, _ in pending for each in task.replaces]
            self._table.commit([(record, entries) for _, record, entries in pending], replaced)
            self._commits += 1
        for task, _, entries in pending:
            is_reused = task.same_as is not None
            self._summary.to_do -= 1
            self._summary.reused += is_reused
            self._summary.indexed += not is_reused
            self._summary.without_objects += not (is_reused or entries)
        self._last_commit = time.monotonic()

    @contextmanager
    def committing(self) -> Iterator[None]:
        """Stores what is pending when the block ends, also after Ctrl-C or the server's failure."""
        try:
            yield
        except DestinationError:
            self._pending.clear()
            raise
        finally:
            self.commit()
