"""Which files are photos."""

import re
from collections.abc import Iterable
from pathlib import Path

from closeup_runtime.contract.base_error import CloseupError
from closeup_runtime.uploads import signatures

_SUFFIX = re.compile(r"\.(avif|bmp|gif|hei[cf]|jfif|jp2|jpe?g|mpo|p[bgnp]m|png|tiff?|webp)")
# Keeps a picture from landing on a photo that isn't part of this run.
PICTURE = ".closeup.jpg"


def find_photos(paths: Iterable[Path]) -> list[Path]:
    """As `sort_out` for each path. It raises for a folder without photos, and if none exists."""
    photos = []
    for path in paths:
        found, _ = sort_out(path)
        if not found:
            raise CloseupError(f"There are no image files in {path}.")
        photos += found
    if not any(photo.exists() for photo in photos):
        raise CloseupError(f"There is no file or folder {photos[0]}.")
    return photos


def sort_out(named: Path) -> tuple[list[Path], int]:
    """The photos that a path stands for, and the number of other files below it.

    A file stands for itself. In a folder, a photo is known by its name or else by its content.
    """
    if not named.is_dir():
        return [named], 0
    photos, others = [], 0
    for path in sorted(named.rglob("*")):
        # macOS leaves a hidden ._NAME.jpg beside each photo on other file systems.
        if path.name.startswith(".") or is_ours(path) or path.is_dir():
            continue
        # A link whose file is missing is reported as that, later.
        is_file = path.is_file() or not path.exists()
        if (has_image_suffix(path) and is_file) or holds_image(path):
            photos.append(path)
        else:
            others += 1
    return photos, others


def spread(photos: list[Path], most: int) -> list[Path]:
    """An even sample, since a folder is often sorted by class or by time."""
    count = min(len(photos), most)
    return [photos[index * len(photos) // count] for index in range(count)]


def has_image_suffix(path: Path) -> bool:
    return bool(_SUFFIX.fullmatch(path.suffix.lower()))


def holds_image(path: Path) -> bool:
    """Cameras' raw files start as a TIFF does, and a text may as a PPM does: those don't count."""
    try:
        # Opening a pipe would wait for ever.
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return signatures.format_of(file.read(signatures.LENGTH)) not in (None, "TIFF", "PPM")
    except OSError:
        return False


def is_ours(path: Path) -> bool:
    return path.name.endswith(PICTURE)
