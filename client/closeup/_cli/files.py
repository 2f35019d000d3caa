"""The photos that `closeup predict` reads, and the names of the pictures that it writes."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from closeup._errors import CloseupError

_SUFFIX = re.compile(r"\.(avif|bmp|gif|hei[cf]|jfif|jp2|jpe?g|mpo|p[bgnp]m|png|tiff?|webp)")


def find_photos(paths: Iterable[Path], pictures: Path | None) -> list[Path]:
    """Each file that is named, and the image files below each folder, but not under `pictures`."""
    photos = []
    for path in paths:
        if not path.is_dir():
            photos.append(path)
            continue
        found = [each for each in sorted(path.rglob("*")) if _is_photo(each)]
        if pictures and path.resolve() in pictures.resolve().parents:
            found = [each for each in found if pictures.resolve() not in each.resolve().parents]
        if not found:
            raise CloseupError(f"There are no image files in {path}.")
        photos += found
    if not any(photo.exists() for photo in photos):
        raise CloseupError(f"There is no file or folder {photos[0]}.")
    return photos


def _is_photo(path: Path) -> bool:
    # macOS leaves a hidden ._NAME.jpg beside each photo on other file systems.
    return bool(_SUFFIX.fullmatch(path.suffix.lower())) and path.name[0] != "." and path.is_file()


class PictureNames:
    """Names in one folder that never overwrite an input, or each other."""

    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        self._folder = folder
        self._taken = {_identity(path) for path in inputs}

    def take(self, photo: Path) -> Path:
        # The suffix keeps a picture from landing on a photo that isn't part of this run.
        stem = f"{photo.stem}.closeup"
        numbered = (f"{photo.stem}-{number}.closeup" for number in itertools.count(2))
        paths = (self._folder / f"{name}.jpg" for name in itertools.chain([stem], numbered))
        path = next(path for path in paths if _identity(path) not in self._taken)
        self._taken.add(_identity(path))
        return path


def _identity(path: Path) -> str:
    """The same for two names of one file, also where the file system ignores case."""
    return str(path.resolve()).casefold()
