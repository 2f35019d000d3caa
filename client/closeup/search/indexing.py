"""Sends photos and videos through the cascade, and hands their entries to the writer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from closeup import CloseupError, Result, Track, UnavailableError
from closeup._jobs import sending
from closeup._jobs.servers import Session
from closeup._progress import OnProgress
from closeup._tracking.entry import require_extra
from closeup.search.changes import Task
from closeup.search.entries import FeatureSource
from closeup.search.records import Entry, FileRecord, checksum
from closeup.search.writer import IndexWriter
from closeup.video.progress import SourceProgress

# For thumbnails and checksums. Each holds one decoded photo.
_THREADS = 4

Outcome = tuple[FileRecord, Sequence[Entry]] | Exception


@dataclass(frozen=True)
class Indexer:
    """One run's connection to its cascade. A bad file goes to `fail`, and the rest go on."""

    session: Session
    source: FeatureSource
    writer: IndexWriter
    # It takes the file, the cause, and whether the file has left the summary's `to_do` already.
    fail: Callable[[Path, str, bool], None]
    on_progress: OnProgress

    def run(self, tasks: list[Task], concurrency: int, fps: float | None) -> None:
        self._photos([each for each in tasks if not each.file.is_video], concurrency)
        for task in (each for each in tasks if each.file.is_video):
            self._video(task, fps)

    @property
    def _parameters(self) -> dict[str, Any]:
        asked = self.session.parameters.get("classifiers", self.source.classifiers)
        return self.session.parameters | {"classifiers": sorted({self.source.name, *asked})}

    def _photos(self, tasks: list[Task], concurrency: int) -> None:
        options = {"concurrency": concurrency, **self._parameters}
        if self.source.cascade.has_masks:
            options["masks"] = False
        paths = [each.file.path for each in tasks]
        answers = (answer for _, answer in sending.send(self.session.client, paths, **options))
        with ThreadPoolExecutor(_THREADS) as pool:
            pairs = zip(tasks, answers, strict=True)
            outcomes = _in_order(pool.submit(self._read_photo, *each) for each in pairs)
            done = sending.with_progress(paths, outcomes, self.on_progress)
            for task, (_, outcome) in zip(tasks, done, strict=True):
                if isinstance(outcome, Exception):
                    self._photo_failed(task, outcome)
                else:
                    self.writer.add(task, *outcome)

    def _read_photo(self, task: Task, answer: Result | CloseupError) -> Outcome:
        if isinstance(answer, CloseupError):
            return answer
        entries = self.source.of_photo(task.file.path, answer)
        try:
            return _checked(task), entries
        except OSError as error:
            return error

    def _photo_failed(self, task: Task, error: Exception) -> None:
        self._raise_if_all_would_fail(error)
        # The entries are those of a picture that this file no longer holds.
        if isinstance(error, CloseupError) and (error.code or "").startswith("image_"):
            self.writer.drop(task.replaces)
        self.fail(task.file.path, sending.cause(error), False)

    def _raise_if_all_would_fail(self, error: Exception) -> None:
        if isinstance(error, CloseupError) and sending.is_about_parameters(error):
            raise error
        if isinstance(error, UnavailableError):
            self.session.client.wait_until_ready(2)

    def _video(self, task: Task, fps: float | None) -> None:
        """A video is stored whole. A damaged one keeps the tracks of what can be read."""
        path, entries, damage = task.file.path, [], None
        try:
            require_extra()
        except CloseupError as error:
            return self.fail(path, str(error), False)
        self.writer.commit()
        # Absolute, since a name such as 0 or rtsp: would be a camera.
        events = self.session.client.track(path.absolute(), fps=fps, **self._parameters)
        try:
            with closing(events), closing(SourceProgress(self.on_progress)) as progress:
                for event in events:
                    progress.add(replace(event, source=str(path)))
                    entries += self.source.of_track(event) if isinstance(event, Track) else []
        except CloseupError as error:
            self._raise_if_all_would_fail(error)
            if error.code != "video_damaged":
                return self.fail(path, str(error), False)
            damage = str(error)
        try:
            # This also tells a damaged file from a disk that was pulled out.
            self.writer.add(task, _checked(task), entries)
        except OSError as error:
            return self.fail(path, sending.cause(error), False)
        self.writer.commit()
        return self.fail(path, damage, True) if damage else None


def _in_order(futures: Iterable[Future[Outcome]]) -> Iterator[Outcome]:
    """Yields their results, and starts no more of them ahead than there are threads."""
    running: deque[Future[Outcome]] = deque()
    for future in futures:
        running.append(future)
        while running and (running[0].done() or len(running) > _THREADS):
            yield running.popleft().result()
    yield from (each.result() for each in running)


def _checked(task: Task) -> FileRecord:
    """The file's record with its checksum. Raises OSError if it has changed since it was listed."""
    record = task.file.record
    return replace(record, sha256=checksum(task.file.path, record.stamp))
