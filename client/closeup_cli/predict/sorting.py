"""--sort: a copy of each photo, or a link to it, in a folder for its label."""

import filecmp
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from closeup import CloseupError, Result
from closeup_cli.predict import destinations, labels, paths
from closeup_cli.predict.inputs import STANDARD_INPUT, Inputs
from closeup_cli.predict.record import Entry
from closeup_runtime.uploads import signatures
from closeup_server.files import photo_files
from closeup_server.files.label_folders import folder_name, shortened


def require_own_folder(folder: Path, inputs: Inputs) -> None:
    """Among the job's own photos, the next run could not tell a copy from an original."""
    if _is_searched(folder, inputs):
        for photo in inputs.photos:
            if paths.is_within(photo.parent, folder):
                raise CloseupError(
                    f"--sort {folder} holds photos of this job, such as {photo}. "
                    f"Give a new folder, such as {folder / 'sorted'}."
                )


def _is_searched(folder: Path, inputs: Inputs) -> bool:
    return any(paths.is_within(folder, each) for each in inputs.folders)


class Sorter:
    """It never moves, changes or removes a photo. A photo that is there already is left."""

    def __init__(
        self, folder: Path, classifier: str | None, link: bool, inputs: Inputs, taken: Iterable[str]
    ) -> None:
        """`taken` has the copies of the photos that an interrupted run has finished."""
        self._folder, self._classifier, self._link, self._inputs = folder, classifier, link, inputs
        self._taken = {folder / each for each in taken}
        self._names: dict[Path, tuple[list[Path], Iterator[Path]]] = {}
        destinations.make(folder)
        if _is_searched(folder, inputs):
            with destinations.writing(folder):
                (folder / photo_files.SORTED_MARK).touch()

    def place(self, photo: Path, result: Result) -> str:
        """Returns the copy's path below the folder."""
        source = self._inputs.source(photo)
        folder = self._folder / folder_name(labels.of_photo(result, self._classifier))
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
        return path.relative_to(self._folder).as_posix()

    def remove_links_of(self, replaced: Iterable[Entry]) -> None:
        """They would show the new photo under the old one's label."""
        for entry in replaced:
            link = self._folder / (entry.copy or "")
            if entry.copy and link.is_symlink() and link.resolve() == Path(entry.file).resolve():
                with destinations.writing(self._folder):
                    link.unlink()

    def _create(self, path: Path, source: Path | bytes) -> bool:
        """False if the name is taken."""
        if os.path.lexists(path):
            return False
        if self._link and isinstance(source, Path):
            path.symlink_to(os.path.relpath(source.resolve(), path.parent.resolve()))
            return True
        with destinations.replacing(path) as partial:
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
