"""The photos that a command reads, and the names of the pictures that `predict` writes."""

import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path

from closeup._errors import CloseupError

_SUFFIX = re.compile(r"\.(avif|bmp|gif|hei[cf]|jfif|jp2|jpe?g|mpo|p[bgnp]m|png|tiff?|webp)")
# Keeps a picture from landing on a photo that isn't part of this run.
_PICTURE = ".closeup.jpg"


def find_photos(paths: Iterable[Path]) -> list[Path]:
    """Each file that is named, and the image files below each folder, except our own pictures."""
    photos = []
    for path in paths:
        if not path.is_dir():
            photos.append(path)
            continue
        found = photos_in(path)
        if not found:
            raise CloseupError(f"There are no image files in {path}.")
        photos += found
    if not any(photo.exists() for photo in photos):
        raise CloseupError(f"There is no file or folder {photos[0]}.")
    return photos


def photos_in(folder: Path) -> list[Path]:
    return [each for each in sorted(folder.rglob("*")) if _is_photo(each)]


def spread(photos: list[Path], most: int) -> list[Path]:
    """An even sample, since a folder is often sorted by class or by time."""
    count = min(len(photos), most)
    return [photos[index * len(photos) // count] for index in range(count)]


def _is_photo(path: Path) -> bool:
    # macOS leaves a hidden ._NAME.jpg beside each photo on other file systems.
    is_left_out = path.name.startswith(".") or path.name.endswith(_PICTURE)
    return bool(_SUFFIX.fullmatch(path.suffix.lower())) and not is_left_out and path.is_file()


class PictureNames:
    """Names in one folder that never overwrite an input, or each other."""

    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        self._folder = folder
        self._taken = {_identity(path) for path in inputs}

    def take(self, photo: Path) -> Path:
        numbered = (f"{photo.stem}-{number}" for number in itertools.count(2))
        stems = itertools.chain([photo.stem], numbered)
        paths = (self._folder / f"{stem}{_PICTURE}" for stem in stems)
        path = next(path for path in paths if _identity(path) not in self._taken)
        self._taken.add(_identity(path))
        return path


def _identity(path: Path) -> str:
    """The same for two names of one file, also where the file system ignores case."""
    return os.path.realpath(path).casefold()
