"""The job that `closeup index` runs."""

import logging
import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import define, field

from closeup import Client, CloseupError, Progress, printable
from closeup._jobs.job import path_list
from closeup._jobs.servers import Server, open_session
from closeup._outputs import destinations
from closeup._progress import OnProgress, ignore
from closeup._transport.calls import plain_parameters
from closeup._types import FilePath
from closeup.search import changes as comparing
from closeup.search.cascade_choice import CascadeChoice
from closeup.search.changes import Changes, Task
from closeup.search.disks import Disks
from closeup.search.index import table_type
from closeup.search.indexing import Indexer
from closeup.search.listing import list_files
from closeup.search.manifest import FILE_NAME, Manifest
from closeup.search.matches import shown_path
from closeup.search.summary import IndexSummary
from closeup.search.writer import IndexWriter

if TYPE_CHECKING:
    from closeup.search.table import Table

_COPIES_AT_ONCE = 512

log = logging.getLogger(__name__)


def _folder(given: FilePath) -> Path:
    return path_list(given)[0]


@define
class IndexJob:
    """Stores the objects of photos and the tracks of videos, so that `Index` can find them.

    Run again, it does only what is new or changed, and drops what was deleted.

    >>> print(IndexJob(["photos/", "clips/"], out="library").run())
    """

    paths: list[Path] = field(converter=path_list)
    """Photos, videos, folders and patterns. "-" is a list of paths on standard input."""
    out: Path = field(converter=_folder, kw_only=True)
    """The index: a folder that is new, empty, or an index already."""
    features: str | None = field(default=None, kw_only=True)
    """A model, or a classifier of the cascade. By default the cascade's own, or "siglip-base"."""
    fps: float | None = field(default=None, kw_only=True)
    """Track at most this many frames a second."""
    prune: bool = field(default=False, kw_only=True)
    """Also drop the files of folders that are missing or empty."""
    concurrency: int = field(default=8, kw_only=True)
    """Photos in flight."""
    summary: IndexSummary = field(init=False, factory=IndexSummary)
    """The latest run's, also if that was interrupted."""

    def __attrs_post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise ValueError(f"fps must be above 0, not {self.fps}")
        if self.concurrency < 1:
            raise ValueError(f"concurrency must be 1 or more, not {self.concurrency}")

    def run(
        self,
        server: Server | None = None,
        *,
        on_failure: Callable[[Path, str], object] = ignore,
        on_progress: OnProgress = ignore,
        **parameters: Any,
    ) -> IndexSummary:
        """Sends the files to a `Client`'s server, or to a `LocalServer` that it starts.

        An index remembers its cascade and its parameters, so a later run needs neither. A bad file
        goes to `on_failure`. The other keywords are the parameters of `Client.predict`.
        """
        self.summary = summary = IndexSummary()
        if "boxes" in (parameters := plain_parameters(parameters)):
            raise TypeError("run() got an unexpected keyword argument 'boxes'")

        def fail(path: Path, cause: str, is_settled: bool = True) -> None:
            summary.failed[path] = cause
            summary.to_do -= not is_settled
            on_failure(path, cause)

        table_class = table_type()
        with self._locked(), ExitStack() as stack:
            choice = CascadeChoice(self.out, self.features)
            parameters, earlier = choice.parameters(parameters), choice.earlier
            table = table_class.for_writing(self.out, earlier.features) if earlier else None
            changes = self._compare(earlier, table, fail, on_progress)
            chosen = choice.server(server)
            if isinstance(chosen, Client) and chosen is not server:
                stack.enter_context(chosen)
            # With other flags than the recorded ones, the user must hear if they don't fit.
            if changes.to_run or choice.differs(chosen):
                session = stack.enter_context(open_session(chosen, parameters))
                source, manifest = choice.record(chosen, session.cascade, parameters)
                table = table or table_class.for_writing(self.out, manifest.features)
            else:
                choice.record_place()
            if not table:
                return summary
            with (writer := IndexWriter(table, summary)).committing():
                _copy(changes.to_copy, table, writer, on_progress)
                writer.drop(changes.deleted)
                summary.dropped = len(changes.deleted)
                if changes.to_run:
                    indexer = Indexer(session, source, writer, fail, on_progress)
                    indexer.run(changes.to_run, self.concurrency, self.fps)
            # The server's memory is free before the vector index is made.
            stack.close()
            table.optimise()
            summary.objects = table.count()
        return summary

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keeps a second writer out, and the index out of a folder of the user's."""
        real, is_new = os.path.realpath(self.out), not os.path.lexists(self.out)
        if any(each < " " or each == "\x7f" or "\ud800" <= each <= "\udfff" for each in real):
            raise CloseupError(f"LanceDB can't use the path {printable(real)}. Give another --out.")
        is_index = (self.out / FILE_NAME).exists()
        if not (is_new or is_index or (self.out.is_dir() and not any(self.out.glob("[!.]*")))):
            raise CloseupError(f"{self.out} is no index. Give --out a new or empty folder.")
        try:
            with destinations.locked(self.out / "objects.lance"):
                yield
        finally:
            if is_new:
                with suppress(OSError):
                    self.out.rmdir()

    def _compare(
        self,
        earlier: Manifest | None,
        table: "Table | None",
        fail: Callable[[Path, str], None],
        on_progress: OnProgress,
    ) -> Changes:
        records = table.files() if table else []
        homes = earlier.homes_at(self.out) if earlier else []
        disks = Disks(self.out, records, homes)
        listing, summary = list_files(self.paths, self.out, disks), self.summary
        changes = comparing.compare(listing, records, homes, disks, self.prune, on_progress)
        is_pruned = self.prune and changes.deleted
        for path, cause in (listing.failed | ({} if is_pruned else listing.absent)).items():
            fail(path, cause)
        summary.unchanged = changes.unchanged
        summary.to_do = len(changes.to_run) + len(changes.to_copy)
        summary.out_of_reach = {shown_path(x): n for x, n in changes.out_of_reach.items()}
        for folder, count in summary.out_of_reach.items():
            log.warning(
                "%s lacks its %d indexed files, as an unplugged disk would, so the index keeps "
                "them. If they are deleted, run this with --prune.",
                *(printable(str(folder)), count),
            )
        return changes


def _copy(tasks: list[Task], table: "Table", writer: IndexWriter, on_progress: OnProgress) -> None:
    # Two files may have swapped their names, so all are read as they were before the run.
    before = table.latest()
    for first in range(0, len(tasks), _COPIES_AT_ONCE):
        some = tasks[first : first + _COPIES_AT_ONCE]
        entries = table.entries_of({each.same_as or 0 for each in some}, before)
        for task in some:
            writer.add(task, task.file.record, entries.get(task.same_as or 0, []))
        done = first + len(some)
        on_progress(Progress("Moving", done, len(tasks), "files", has_ended=done == len(tasks)))
    writer.commit()
