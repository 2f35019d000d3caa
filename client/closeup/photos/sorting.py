"""Puts a copy of each photo, or a link to it, into a folder for its label."""

import filecmp
import itertools
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from closeup import CloseupError, Result
from closeup._jobs.servers import Session
from closeup._outputs import destinations, labels
from closeup._outputs.guard import Outputs, replacing
from closeup.photos import own_folders
from closeup.photos.copies import CopyList
from closeup.photos.inputs import STANDARD_INPUT, Inputs
from closeup.photos.progress_file import Entry
from closeup.photos.resuming import EarlierRun
from closeup_runtime.uploads import signatures
from closeup_server.files.label_folders import folder_name, shortened

_DETECTOR = "detector"

log = logging.getLogger(__name__)


def sorting_classifier(session: Session, sort_by: str | None, crops_by: str | None) -> str | None:
    """The classifier whose label names a photo's folder. None stands for the detector."""
    classifiers = session.cascade.classifiers
    running = session.parameters.get("classifiers", classifiers)
    names = [x for x, y in classifiers.items() if y.output != "features" and x in running]
    if sort_by is None:
        chosen = crops_by if crops_by in names else next(iter(names), None)
        if len(names) > 1:
            log.info("Sorting by the classifier %s. --sort-by chooses another.", chosen)
        return chosen
    if sort_by not in (*names, _DETECTOR):
        raise CloseupError(f"--sort-by must be one of: {', '.join([*names, _DETECTOR])}")
    return sort_by if sort_by in names else None


class Sorter:
    """Puts each photo into its label's folder, and takes its own earlier copy out of any other."""

    def __init__(
        self,
        folder: Path,
        classifier: str | None,
        link: bool,
        inputs: Inputs,
        earlier: EarlierRun,
        outputs: Outputs,
    ) -> None:
        self._folder, self._classifier, self._link, self._inputs = folder, classifier, link, inputs
        self._taken = {folder / each.copy for each in earlier.kept if each.copy}
        self._names: dict[Path, tuple[list[Path], Iterator[Path]]] = {}
        own_folders.make(folder, inputs)
        self._copies, self._outputs = CopyList(folder), outputs
        self._remove_links_of(earlier.replaced)

    def place(self, photo: Path, result: Result) -> str:
        """Sorts one photo, and returns its copy's path below the folder."""
        source = self._inputs.source(photo)
        folder = self._folder / folder_name(labels.of_best(result.objects, self._classifier))
        wanted = folder / (
            _piped_name(self._inputs.piped) if photo == STANDARD_INPUT else photo.name
        )
        with destinations.writing_one_of_many(self._folder):
            folder.mkdir(exist_ok=True)
            if wanted not in self._names:
                present = itertools.takewhile(os.path.lexists, _numbered(wanted))
                self._names[wanted] = (
                    [x for x in present if x not in self._taken],
                    _numbered(wanted),
                )
            present_before, further = self._names[wanted]
            if path := next((each for each in present_before if _holds(each, source)), None):
                present_before.remove(path)
            else:
                path = next(each for each in further if self._create(each, source))
                self._copies.add(path, wanted.name)
            self._taken.add(path)
            self._remove_copies(wanted, source)
        return path.relative_to(self._folder).as_posix()

    def _remove_links_of(self, replaced: Iterable[Entry]) -> None:
        """Removes the links that would show a new photo under the old one's label."""
        for entry in replaced:
            link = self._folder / (entry.copy or "")
            if entry.copy and link.is_symlink() and link.resolve() == Path(entry.file).resolve():
                with destinations.writing(self._folder):
                    link.unlink()

    def _remove_copies(self, wanted: Path, source: Path | bytes) -> None:
        """Removes its copies under other labels. One that differs may be the last of its kind."""
        for path in self._copies.of(wanted.name):
            if path.parent == wanted.parent or path in self._taken:
                continue
            is_read = self._outputs.is_read_through if path.is_symlink() else self._outputs.is_read
            if _holds(path, source) and not is_read(path):
                path.unlink()
                self._copies.forget(path)
                self._names.pop(path.with_name(wanted.name), None)
                with suppress(OSError):
                    path.parent.rmdir()

    def _create(self, path: Path, source: Path | bytes) -> bool:
        """Makes the copy or the link. Returns False if the name is taken."""
        if os.path.lexists(path):
            return False
        if self._link and isinstance(source, Path):
            path.symlink_to(os.path.relpath(source.resolve(), path.parent.resolve()))
            return True
        with replacing(path) as partial:
            if isinstance(source, bytes):
                partial.write_bytes(source)
            else:
                shutil.copyfile(source, partial)
                status = source.stat()
                os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
            # Raises if another program has taken the name meanwhile.
            path.touch(exist_ok=False)
        return True


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    for number in itertools.count(2):
        yield path.with_name(f"{shortened(path.stem)}-{number}{path.suffix}")


def _holds(path: Path, source: Path | bytes) -> bool:
    if not path.is_file():
        return False
    if isinstance(source, bytes):
        return path.read_bytes() == source
    return filecmp.cmp(path, source, shallow=False)


def _piped_name(content: bytes) -> str:
    kind = signatures.format_of(content) or ""
    suffix = {"JPEG": "jpg", "JPEG2000": "jp2"}.get(kind, kind.lower())
    return f"stdin.{suffix}".removesuffix(".")
