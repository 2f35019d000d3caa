"""Writes results as they come, and beside a file the progress file from which a run resumes."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from io import FileIO
from pathlib import Path
from typing import Any

from closeup import CloseupError, Result
from closeup._outputs.destinations import DestinationError, append, encoded, writing
from closeup.photos import paths, progress_file, resuming
from closeup.photos.formats import Format
from closeup.photos.progress_file import Entry, Stamp
from closeup.photos.resuming import EarlierRun, Framing, Recheck


class ResultWriter:
    """Writes each photo's result in one format."""

    def __init__(
        self,
        form: Format,
        write: Callable[[str, Entry], object],
        earlier: EarlierRun,
        has_text: bool = False,
        build: str | None = None,
    ) -> None:
        self._form, self._write, self._has_text, self._build = form, write, has_text, build
        self._kept = {each.file: each for each in earlier.kept}
        self.earlier = earlier

    def require_same_build(self, result: Result) -> None:
        """Raises if a file would come to hold the results of two cascades."""
        if self._build not in (None, result.build):
            raise CloseupError(f"The server has changed to the build {result.build}.")

    def is_finished(self, photo: Path) -> bool:
        entry = self._kept.get(paths.absolute(photo))
        return entry is not None and not entry.undrawn

    def add(self, photo: Path, result: Result, entry: Entry) -> None:
        """Writes a result, unless the photo has one and lacked only its pictures."""
        text = "" if entry.file in self._kept else self._form.render(photo, result)
        self._write(self._form.separator + text if text and self._has_text else text, entry)
        self._has_text |= bool(text)


@contextmanager
def to_callback(form: Format, write: Callable[[str], object]) -> Iterator[ResultWriter]:
    write(form.head)
    try:
        yield ResultWriter(form, lambda text, _entry: write(text), EarlierRun())
    finally:
        write(form.tail)


@contextmanager
def to_file(
    form: Format,
    path: Path,
    settings: dict[str, Any],
    photos: Mapping[str, Stamp | None],
    resume: bool,
    recheck: Recheck,
) -> Iterator[ResultWriter]:
    """Starts or resumes a file, whose lock the caller holds. `photos` are by absolute path."""
    mark = "\ufeff" if settings["output"] == "csv" else ""
    framing = Framing(*map(encoded, (mark + form.head, form.separator, form.tail)))
    with ExitStack() as files:
        with writing(path):
            # Before anything changes, in case it is read-only.
            path.open("ab").close()
            if resume and path.stat().st_size:
                earlier = resuming.resume(path, settings, framing, photos, recheck)
            else:
                earlier = resuming.start(path, settings, len(photos))
            results = files.enter_context(FileIO(path, "a"))
            progress = files.enter_context(FileIO(progress_file.path_for(path), "a"))
            results.truncate(earlier.kept[-1].end if earlier.kept else 0)
            append(results, b"" if earlier.kept else framing.head)
            end = results.seek(0, os.SEEK_END)

        def write(text: str, entry: Entry) -> None:
            nonlocal end
            content = encoded(text)
            entry = replace(entry, end=end + len(content), checks=progress_file.checks(content))
            with writing(path):
                append(results, content)
                append(progress, progress_file.line_for(entry))
            end = entry.end

        def close(is_finished: bool) -> None:
            with writing(path):
                # Drops a result that was interrupted.
                results.truncate(end)
                append(results, framing.tail)
                append(progress, progress_file.closing(end, is_finished))

        try:
            yield ResultWriter(form, write, earlier, end > len(framing.head), settings["build"])
        except BaseException:
            with suppress(DestinationError):
                close(is_finished=False)
            raise
        close(is_finished=True)
