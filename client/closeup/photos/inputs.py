"""Finds a job's photos in files, folders, patterns and standard input."""

import glob
import itertools
import os
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from closeup import CloseupError
from closeup.photos.paths import absolute, is_crop_in
from closeup.photos.progress_file import Stamp
from closeup_runtime.uploads import signatures
from closeup_server.files import file_kinds, photo_files
from closeup_server.files.file_kinds import has_image_suffix, holds_video
from closeup_server.files.photo_files import Kind
from closeup_server.files.text import decode

STANDARD_INPUT = Path("-")
_LINES_TRIED = 100
_WILDCARD = re.compile(r"[*?[]")


@dataclass
class Inputs:
    """The files under a job's paths."""

    files: dict[Path, Kind] = field(default_factory=dict)  # All under the arguments, each once.
    folders: list[Path] = field(default_factory=list)  # Those that were searched to any depth.
    piped: bytes = b""  # The photo that STANDARD_INPUT stands for.
    # By absolute path. Taken first, so a photo that changes during a run is done again by the next.
    stamps: dict[str, Stamp | None] = field(default_factory=dict)

    @property
    def photos(self) -> list[Path]:
        return [path for path, kind in self.files.items() if kind == "photo"]

    def source(self, photo: Path) -> Path | bytes:
        return self.piped if photo == STANDARD_INPUT else photo

    def stamp(self, photo: Path) -> Stamp | None:
        """A photo's size and time, if it is there. For a piped one, a checksum is the time."""
        if photo == STANDARD_INPUT:
            return Stamp(len(self.piped), zlib.crc32(self.piped))
        try:
            status = photo.stat()
        except OSError:
            return None
        return Stamp(status.st_size, status.st_mtime_ns)


def gather(arguments: list[Path], crops_folder: Path | None) -> Inputs:
    """Lists the files under the arguments. Raises if there is nothing to do or to report."""
    inputs, place = Inputs(), photo_files.places()
    by_place: dict[str, tuple[Path, Kind]] = {}
    for argument in dict.fromkeys(arguments):
        for path, kind in _files(argument, inputs, crops_folder):
            # A file that a folder's search passes over may be asked for by name.
            if by_place.setdefault(at := place(path), (path, kind))[1] != "photo" == kind:
                by_place[at] = path, kind
    inputs.files = dict(by_place.values())

    photos = inputs.photos
    inputs.stamps = {absolute(photo): inputs.stamp(photo) for photo in photos}
    if not inputs.files and arguments[0] == STANDARD_INPUT:
        raise CloseupError("Standard input is empty. It must hold a photo, or a list of paths.")
    if any(kind == "video" or isinstance(kind, OSError) for kind in inputs.files.values()):
        return inputs
    if not photos:
        raise CloseupError(f"There are no image files in {arguments[0]}.")
    if all(photo != STANDARD_INPUT and _is_missing(photo) for photo in photos):
        raise CloseupError(f"There is no file or folder {photos[0]}.")
    return inputs


def _files(argument: Path, inputs: Inputs, crops: Path | None) -> Iterator[tuple[Path, Kind]]:
    kinds: dict[Path, Kind]
    if argument == STANDARD_INPUT:
        content = sys.stdin.buffer.read(file_kinds.START_BYTES)
        if file_kinds.starts_as_video(content):
            yield argument, "video"
            return
        content += sys.stdin.buffer.read()
        listed = _outermost(_paths_in(content))
        if not listed and content.strip():
            inputs.piped = content
            yield argument, "photo"
        kinds = dict.fromkeys(listed, "photo")
    elif matches := _matches(argument):
        start = Path(*itertools.takewhile(lambda x: not _WILDCARD.search(x), argument.parts))
        inputs.folders += [start] * ("**" in argument.parts)
        kinds = _without_crops_in(crops, photo_files.kinds_below(start, matches))
    else:
        kinds = {argument: "photo"}

    for path, kind in kinds.items():
        if os.path.isdir(path):  # noqa: PTH112
            inputs.folders.append(path)
            yield from _without_crops_in(crops, photo_files.walk(path)).items()
        elif kind == "photo" and not has_image_suffix(path) and holds_video(path):
            yield path, "video"
        else:
            yield path, kind


def _without_crops_in(folder: Path | None, kinds: dict[Path, Kind]) -> dict[Path, Kind]:
    return {path: "ours" if is_crop_in(folder, path) else kind for path, kind in kinds.items()}


def _outermost(listed: list[Path]) -> list[Path]:
    """Drops what lies in a listed folder: `find` lists all that is in one, hidden or not."""
    folders = set(filter(os.path.isdir, listed))

    def is_covered(path: Path) -> bool:
        is_below = not folders.isdisjoint(path.parents) and ".." not in path.parts
        return is_below and not _is_missing(path)

    return list(itertools.filterfalse(is_covered, listed)) if folders else listed


def _is_missing(path: Path) -> bool:
    """Whether it is known not to exist. A file in a folder that can't be entered may."""
    try:
        path.lstat()
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def _matches(argument: Path) -> list[Path]:
    """The files that a pattern matches. None do if a file has that very name."""
    if os.path.lexists(argument) or not _WILDCARD.search(str(argument)):
        return []
    found = sorted(map(Path, glob.glob(str(argument), recursive=True)))  # noqa: PTH207
    # ** has listed the files below each folder already.
    return [x for x in found if not ("**" in argument.parts and os.path.isdir(x))]  # noqa: PTH112


def _paths_in(content: bytes) -> list[Path]:
    """The paths in a list such as `find` prints. There are none if it is a photo itself."""
    if signatures.format_of(content):
        return []
    try:
        text = decode(content, otherwise=os.fsdecode)
    except UnicodeDecodeError:
        return []
    # No list of names has these, and nearly every other binary file does.
    if re.search(r"[\x01-\x08]|\0\0", text):
        return []
    entries = re.split(r"\0" if "\0" in text else r"\r\n?|\n", text)
    paths = [Path(each) for each in entries if each.strip(' \t"')]
    # Spaces around a name are part of it only if there is such a file.
    paths = [x if os.path.lexists(x) else Path(str(x).strip().strip('"')) for x in paths]
    is_list = any(os.path.lexists(x) or has_image_suffix(x) for x in paths[:_LINES_TRIED])
    return paths if is_list else []
